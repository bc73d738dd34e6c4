-- Pauses a key of a limiter whose settings are unknown, and leaves the rest of its record as it is.
--
-- KEYS: the control key and the record, as limiter.lua describes them.
-- ARGV: when the pause ends, and how many ms the record is kept. The reply is 0 if the key has no record.

local stored = redis.call('MGET', unpack(KEYS))
local control, record = stored[1], stored[2]
if not control or not record then return 0 end
local generation_at = #control:match('^%Z*') + 2
if record:sub(1, 8) ~= control:sub(generation_at, generation_at + 7) then return 0 end
local paused_until = math.max(struct.unpack('<d', record, 9), (struct.unpack('<d', ARGV[1])))
redis.call('SET', KEYS[2], record:sub(1, 8) .. struct.pack('<d', paused_until) .. record:sub(17), 'PX', ARGV[2])
return 1
