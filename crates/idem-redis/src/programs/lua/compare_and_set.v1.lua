#!lua flags=allow-oom
-- KEYS: one or more keys. ARGV, for each: token, value, milliseconds to live (0 for ever).
-- Sets each key whose value starts with its token. A full server still takes this, since it
-- records work that is already done.
-- Reply, for each: 1 if it was set, 0 if it is absent, the {value, milliseconds left} that is
-- there, or an error.
local call, replies = redis.pcall, {}
for index = 1, #KEYS do
  local key, at = KEYS[index], index * 3
  local token, value = ARGV[at - 2], call('GET', key)
  if not value then
    replies[index] = 0
  elseif type(value) == 'table' then
    replies[index] = value
  elseif value:sub(1, #token) ~= token then
    replies[index] = {value, call('PTTL', key)}
  else
    local set
    if ARGV[at] == '0' then
      set = call('SET', key, ARGV[at - 1])
    else
      set = call('SET', key, ARGV[at - 1], 'PX', ARGV[at])
    end
    replies[index] = set.err and set or 1
  end
end
return replies
