#!lua flags=allow-oom
-- KEYS: key
-- Reply: {value, milliseconds left}, or 0 if the key is absent.
-- It lacks the no-writes flag so that a replica, whose copy may be stale, refuses it.
local value = redis.call('GET', KEYS[1])
if not value then
  return 0
end
return {value, redis.call('PTTL', KEYS[1])}
