-- Each algorithm is the twin of its file in core/limiter. `s` is its settings, and its state begins at `r[at]`.
-- `as_of` is the offset of the state's time. `shortfall_ms` is nil if the cost fits.
-- `refund` is given the permits, the whole charge that they are part of, and its time.
-- Without `available`, the state's first number is what is available. Without `capacity`, that is the limit.

local TOLERANCE = 1e-9
local LIMIT, PERIOD, BURST, INITIAL = 1, 2, 3, 4

-- A control key's expiry is a multiple of this if its writer found no overrides. Release 0.1 writes any other time,
-- so its changes make the next call look again.
local NO_OVERRIDES_STEP = 1024
