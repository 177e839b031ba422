#!lua
-- KEYS: lock, fence. ARGV: owner, milliseconds to live, milliseconds to remember the fence.
-- Reply: the owner's fencing token in decimal, or 0 if another owner holds the lock.
local owner, held = ARGV[1], redis.call('GET', KEYS[1])
if held then
  return held:sub(1, #owner) == owner and held:sub(#owner + 1) or 0
end
-- The clock carries the order when the fence key is gone, and the key when the clock steps back.
-- A double holds these microseconds exactly until the year 2255.
local time = redis.call('TIME')
local last = tonumber(redis.call('GET', KEYS[2])) or 0
local fence = math.max(time[1] * 1000000 + time[2], last + 1)
local token = string.format('%.0f', fence)
redis.call('SET', KEYS[2], token, 'PXAT', string.format('%.0f', fence / 1000 + ARGV[3]))
redis.call('SET', KEYS[1], owner .. token, 'PX', ARGV[2])
return token
