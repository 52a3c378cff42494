-- A token bucket, as lean as Redis allows: one packed string for each subject, where
-- the customary hash would cost a fourth command. Returns what remains, or -1 to deny.
local burst, count, period_ms = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local clock = redis.call('TIME')
local now_ms = clock[1] * 1000 + clock[2] / 1000

local tokens = burst
local state = redis.call('GET', KEYS[1])
if state then
  local left, at_ms = struct.unpack('dd', state)
  tokens = math.min(burst, left + math.max(now_ms - at_ms, 0) * count / period_ms)
end
if tokens < 1 then
  return -1
end
redis.call('SET', KEYS[1], struct.pack('dd', tokens - 1, now_ms), 'PX', ARGV[4])
return tokens - 1
