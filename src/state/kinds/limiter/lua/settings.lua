-- Each limit's settings, from `offset` on.
local function read_settings(bytes, offset)
  local all = {}
  for limit = 1, #algorithms do all[limit] = { unpack_from('<dddd', bytes, offset + (limit - 1) * 32) } end
  return all
end

-- The twin of `Settings::change`. In `change`, NaN keeps the old value.
local function changed_settings(old, change)
  local new = { unpack(change, LIMIT, INITIAL) }
  if new[INITIAL] ~= new[INITIAL] and new[BURST] == new[BURST] and new[BURST] ~= old[BURST] then
    new[INITIAL] = old[INITIAL] == old[BURST] and new[BURST] or min(old[INITIAL], new[BURST])
  end
  for field = LIMIT, INITIAL do
    if new[field] ~= new[field] then new[field] = old[field] end
  end
  return new
end

-- Credits the time before a change of settings at the old rate.
local function carry_over(algorithm, old, new, r, at, changed_at)
  if r[at + algorithm.as_of] >= changed_at then return end
  algorithm.advance(old, r, at, changed_at)
  if algorithm.shorten_period and new[PERIOD] < old[PERIOD] then algorithm.shorten_period(new, r, at, changed_at) end
end

