-- The start of every script, which decides a batch of calls for one name.
--
-- KEYS: the name's control key, then each record that a call refers to.
-- ARGV: the deadline with the time (NaN unless a script may not read it), the kind,
-- the kind's constants, then each call.
-- A call is doubles: its record's index in KEYS, a test's time or NaN, an operation, and the operands.
-- The reply is the time and then the answers, or only the time if the deadline has passed.
--
-- There is no `#!lua` line, which Redis 6.2 cannot parse. A server that is read-only or out of memory then refuses a
-- script at its first write, so a batch is still applied whole or not at all.
--
-- Rust's min and max pass over a NaN. Lua's do so only for a later argument, so what may be NaN goes last.

local pack, unpack_from = struct.pack, struct.unpack
local min, max, floor, ceil, INFINITY = math.min, math.max, math.floor, math.ceil, math.huge

local FIRST_CALL = 4
local HOUR_MS, DAY_MS = 3600000, 86400000

local deadline, server_now = unpack_from('<dd', ARGV[1])
if server_now ~= server_now then
  local time = redis.call('TIME')
  server_now = time[1] * 1000 + time[2] / 1000
end
-- Made with room for one answer, since growing a table is slow.
local reply = { pack('<d', server_now), nil }
if server_now > deadline then return reply end

local stored = redis.call('MGET', unpack(KEYS))

-- A control key begins with its kind. The reply to another kind is that text alone.
local kind_prefix = ARGV[2] .. '\0'
if stored[1] and stored[1]:sub(1, #kind_prefix) ~= kind_prefix then return stored[1]:match('^%Z*') end

-- A time too long for Redis to take as an expiry is for ever.
local function store(key_index, value, keep_ms)
  if keep_ms < 2 ^ 46 then
    redis.call('SET', KEYS[key_index], value, 'PX', string.format('%d', ceil(keep_ms)))
  else
    redis.call('SET', KEYS[key_index], value)
  end
end
