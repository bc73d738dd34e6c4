-- KEYS: the note, and then the name's control key if its kind is to be checked.
-- ARGV: the text, how many ms it is kept, and then the kind or, with one key, any text that alone may be replaced.
-- The reply is the note that was there.

local stored = redis.call('MGET', unpack(KEYS))
local found, state, wanted = stored[1], stored[2], ARGV[3]
if KEYS[2] then
  if state and state:match('^%Z*') ~= wanted then return found end
elseif wanted and found and found ~= wanted then
  return found
end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return found
