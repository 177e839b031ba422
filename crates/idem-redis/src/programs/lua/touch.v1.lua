#!lua flags=allow-oom
-- KEYS: key. A write that changes nothing. Reply: 1.
local absent = redis.call('EXISTS', KEYS[1]) == 0
redis.call('APPEND', KEYS[1], '')
if absent then redis.call('DEL', KEYS[1]) end
return 1
