#!lua flags=allow-oom,allow-cross-slot-keys
-- ARGV: run id, cursor, pattern, count, offset, byte.
-- One step through the keys that match the pattern and have the byte at the offset. A cursor means
-- nothing to another process, so a server with another run id starts again.
-- Reply: {run id, cursor, keys}. A key that cannot be read from here is included.
local run = redis.call('INFO', 'server'):match('run_id:(%x+)') or ''
local step = redis.call('SCAN', run == ARGV[1] and ARGV[2] or 0, 'MATCH', ARGV[3], 'COUNT', ARGV[4])
local keys = {}
for _, key in ipairs(step[2]) do
  local byte = redis.pcall('GETRANGE', key, ARGV[5], ARGV[5])
  if byte == ARGV[6] or type(byte) == 'table' then
    keys[#keys + 1] = key
  end
end
return {run, step[1], keys}
