-- Asks one of Varco's nodes. The answers of /v1/auth/nginx are all headers, so a
-- socket is enough, and the plugin needs no library.

local IDLE_MS = 60000
local REST_SECONDS = 5 -- how long a node that failed is asked last

local turn = 0
local failed_at = {} -- by address, in this worker

local function read_answer(socket)
  local line, err = socket:receive()
  if not line then
    return nil, err
  end
  local answer = { status = tonumber(line:match("^HTTP/1%.1 (%d%d%d)")), headers = {} }
  if not answer.status then
    return nil, "the answer is not HTTP/1.1; is this Varco's HTTP port?"
  end
  while true do
    line, err = socket:receive()
    if not line then
      return nil, err
    elseif line == "" then
      return answer
    end
    local name, value = line:match("^([^:]+): *(.*)$")
    if name then
      answer.headers[name] = value
    end
  end
end

local function connect(conf, address)
  local host, port = address:match("^(.+):(%d+)$")
  local name = type(conf.tls_server_name) == "string" and conf.tls_server_name or host
  -- A connection that one configuration made must not serve another that asks for more.
  local pool = "varco " .. address
  if conf.tls then
    pool = pool .. (conf.tls_verify and " verified " or " unverified ") .. name
  end

  local socket = ngx.socket.tcp()
  socket:settimeouts(conf.connect_timeout_ms, conf.timeout_ms, conf.timeout_ms)
  local ok, err = socket:connect(host, tonumber(port), { pool = pool, pool_size = conf.keepalive_pool })
  if not ok then
    return nil, err
  end
  if conf.tls and socket:getreusedtimes() == 0 then
    -- A handshake is given the time of a connection, which is too short for it.
    socket:settimeout(conf.timeout_ms)
    ok, err = socket:sslhandshake(false, name, conf.tls_verify)
    -- A handshake that fails without having to wait can report success, and close the socket.
    if not ok or not socket:getreusedtimes() then
      socket:close()
      return nil, "TLS: " .. (err or "the handshake failed")
    end
  end
  return socket
end

local function ask_node(conf, address, request)
  local socket, err = connect(conf, address)
  if not socket then
    return nil, err
  end
  local reused = socket:getreusedtimes() > 0

  local ok, answer
  ok, err = socket:send(request)
  if ok then
    answer, err = read_answer(socket)
  end
  if not answer then
    socket:close()
    if reused and err ~= "timeout" then
      return ask_node(conf, address, request) -- the node closed it while it was idle
    end
    return nil, err
  end

  if answer.headers["Content-Length"] == "0" and answer.headers["Connection"] ~= "close" then
    socket:setkeepalive(IDLE_MS)
  else
    socket:close()
  end
  if answer.status >= 500 then
    return nil, "it answered " .. answer.status
  end
  return answer
end

-- Takes the nodes in turn, with those that have just failed at the end.
local function in_order(addresses)
  turn = turn + 1
  local order, healthy = {}, 0
  for i = 1, #addresses do
    local address = addresses[(turn + i) % #addresses + 1]
    if ngx.now() - (failed_at[address] or 0) < REST_SECONDS then
      table.insert(order, address)
    else
      healthy = healthy + 1
      table.insert(order, healthy, address)
    end
  end
  return order
end

-- Returns the first answer, as {status, headers}, or nil and the last error. The
-- search outlasts one node that hangs, but not two.
return function(conf, request)
  local deadline = ngx.now() + 1.5 * conf.timeout_ms / 1000
  local failure
  for _, address in ipairs(in_order(conf.nodes)) do
    local answer, err = ask_node(conf, address, request)
    if answer then
      return answer
    end
    failed_at[address], failure = ngx.now(), address .. ": " .. err
    if ngx.now() > deadline then
      break
    end
  end
  return nil, failure
end
