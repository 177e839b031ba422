#!lua flags=allow-oom
-- KEYS: key. ARGV: token.
-- Deletes the key if its value starts with the token.
-- Reply: 1 if it was deleted, 0 if it is absent, or the {value, milliseconds left} that is there.
local value = redis.call('GET', KEYS[1])
if not value then
  return 0
elseif value:sub(1, #ARGV[1]) ~= ARGV[1] then
  return {value, redis.call('PTTL', KEYS[1])}
end
return redis.call('DEL', KEYS[1])
