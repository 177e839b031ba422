-- Arguments: which keys to send (none, fresh or repeated), the account and the body.
local keys, head, tail
local sent = 0

function init(args)
  keys = args[1]
  head = "POST " .. wrk.path .. " HTTP/1.1\r\nHost: localhost\r\nX-Account: " .. args[2] .. "\r\n"
  tail = "Content-Type: application/json\r\nContent-Length: " .. #args[3] .. "\r\n\r\n" .. args[3]
end

function request()
  sent = sent + 1
  local name = keys == "none" and "X-Other" or "Idempotency-Key"
  local number = keys == "repeated" and sent % 10000 or sent
  return head .. string.format("%s: 00000000-0000-4000-8000-%012d\r\n", name, number) .. tail
end
