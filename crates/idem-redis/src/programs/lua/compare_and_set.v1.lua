#!lua flags=allow-oom
-- KEYS: one or more keys. ARGV, for each: token, value, milliseconds to live (0 for ever).
-- Sets each key whose value starts with its token. A full server still takes this, since it
-- records work that is already done.
-- Reply, for each: 1 if it was set, 0 if it is absent, the {value, milliseconds left} that is
-- there, or an error.
local call, sub, type, keys, args = redis.pcall, string.sub, type, KEYS, ARGV
local replies, seen = redis.call('MGET', unpack(keys)), {}
for index = 1, #keys do
  local key, at = keys[index], index * 3
  -- MGET takes a key of another type for absent, and knows nothing of this loop's writes.
  local token, value = args[at - 2], not seen[key] and replies[index] or call('GET', key)
  seen[key] = true
  if not value then
    replies[index] = 0
  elseif type(value) == 'table' then
    replies[index] = value
  elseif sub(value, 1, #token) ~= token then
    replies[index] = {value, call('PTTL', key)}
  else
    local set
    if args[at] == '0' then
      set = call('SET', key, args[at - 1])
    else
      set = call('SET', key, args[at - 1], 'PX', args[at])
    end
    replies[index] = set.err and set or 1
  end
end
return replies
