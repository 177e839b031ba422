#!lua
-- KEYS: key. ARGV: value, milliseconds to live (0 for ever).
-- Reply: 1 if it was set, or else the {value, milliseconds left} that is there.
local value = redis.call('GET', KEYS[1])
if value then
  return {value, redis.call('PTTL', KEYS[1])}
elseif ARGV[2] == '0' then
  redis.call('SET', KEYS[1], ARGV[1])
else
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
return 1
