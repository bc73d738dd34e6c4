-- Pauses a key of a limiter whose settings are unknown, and leaves the rest of its record as it is.
--
-- KEYS: the control key and the record, as limiter.lua describes them.
-- ARGV: three doubles, which are the time, the end of the pause, and a time until which the record must be kept.
-- The reply is 0 if the key has no record.

local stored = redis.call('MGET', unpack(KEYS))
local control, record = stored[1], stored[2]
if not control or not record then return 0 end
local generation_at = #control:match('^%Z*') + 2
if record:sub(1, 8) ~= control:sub(generation_at, generation_at + 7) then return 0 end

local now, paused_until, kept_until = struct.unpack('<ddd', ARGV[1])
paused_until = math.max(paused_until, (struct.unpack('<d', record, 9)))
-- A sharer may lack the right to read a key's expiry. The control key notes its own, and outlives every record, so
-- keeping the record until then never forgets a debt early.
local expires_at = struct.unpack('<d', control, generation_at + 8)
local keep_ms = math.ceil(math.max(kept_until, expires_at) - now)

-- A time too long for Redis to take as an expiry is for ever.
local function store(key, value)
  if keep_ms < 2 ^ 46 then
    redis.call('SET', key, value, 'PX', string.format('%d', keep_ms))
  else
    redis.call('SET', key, value)
  end
end

store(KEYS[2], record:sub(1, 8) .. struct.pack('<d', paused_until) .. record:sub(17))
-- A record counts only while its control key exists. The fraction keeps the expiry from saying "no overrides".
if kept_until > expires_at then
  local later = struct.pack('<d', math.floor(kept_until) + 0.5)
  store(KEYS[1], control:sub(1, generation_at + 7) .. later .. control:sub(generation_at + 16))
end
return 1
