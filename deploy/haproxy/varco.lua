-- Two actions for HAProxy, which haproxy.cfg beside this file uses.
--
--   http-request lua.varco ADDRESS    asks Varco, and answers a request that it denies. For any
--                                     other it sets txn.varco to "allowed" or "down".
--   http-response lua.varco_headers   tells the client of an allowed request about its limits.

local API_TOKEN = os.getenv("VARCO_API_TOKEN")

-- Only a backstop: the timeouts and retries of the proxy at ADDRESS end a wait before this.
local PATIENCE_SECONDS = 10

-- Headers of the client's that describe its own connection or body, or that only this
-- script may write.
local WITHHELD = {
  ["connection"] = true, ["content-length"] = true, ["expect"] = true, ["host"] = true, ["keep-alive"] = true,
  ["te"] = true, ["trailer"] = true, ["transfer-encoding"] = true, ["upgrade"] = true, ["varco-token"] = true,
  ["x-forwarded-for"] = true, ["x-forwarded-host"] = true, ["x-forwarded-method"] = true, ["x-forwarded-uri"] = true,
}

-- Any other status may be the client's doing, and so must not let it through.
local OUTAGE = { [502] = true, [503] = true, [504] = true }

local function each_header(block)
  return block:gmatch("([^:\r\n]+): *([^\r\n]*)\r\n")
end

local function describe_request(txn)
  local lines = { "GET /v1/auth HTTP/1.1\r\nHost: varco\r\nConnection: close\r\n" }
  local function add(name, value)
    if value then
      lines[#lines + 1] = name .. ": " .. value .. "\r\n"
    end
  end

  add("Varco-Token", API_TOKEN)
  add("X-Forwarded-For", txn.f:src())
  add("X-Forwarded-Method", txn.sf:method())
  add("X-Forwarded-Uri", txn.f:pathq() or "/")
  add("X-Forwarded-Host", txn.f:req_fhdr("host", 1))
  for name, value in each_header(txn.f:req_hdrs()) do
    if not WITHHELD[name:lower()] then
      add(name, value)
    end
  end
  return table.concat(lines) .. "\r\n"
end

-- Returns the answer's status, headers and body, or nothing if there is no answer.
local function ask(address, request)
  local socket = core.tcp()
  socket:settimeout(PATIENCE_SECONDS)
  local answer
  local connected = socket:connect(address)
  if connected then
    -- A refusal may come before all is sent, so the answer is read either way.
    socket:send(request)
    answer = socket:receive("*a")
  end
  socket:close()
  local status, headers, body = (answer or ""):match("^HTTP/1%.%d (%d%d%d)[^\n]*\n(.-\r\n)\r\n(.*)$")
  return tonumber(status), headers, body
end

local function tells_of_limits(name)
  return name:lower():find("ratelimit", 1, true) ~= nil
end

local function deny(txn, status, headers, body)
  local reply = txn:reply({ status = status, body = body })
  for name, value in each_header(headers) do
    local lower = name:lower()
    if tells_of_limits(name) or lower == "retry-after" or lower == "content-type" or lower == "www-authenticate" then
      reply:add_header(lower, value)
    end
  end
  txn:done(reply)
end

core.register_action("varco", { "http-req" }, function(txn, address)
  local status, headers, body = ask(address, describe_request(txn))
  if status == 200 then
    txn:set_var("txn.varco_headers", headers)
    txn:set_var("txn.varco", "allowed")
  elseif not status or OUTAGE[status] then
    txn:Warning("no Varco node answered at " .. address)
    txn:set_var("txn.varco", "down")
  else
    deny(txn, status, headers, body)
  end
end, 1)

core.register_action("varco_headers", { "http-res" }, function(txn)
  for name, value in each_header(txn:get_var("txn.varco_headers") or "") do
    if tells_of_limits(name) then
      txn.http:res_set_header(name, value)
    end
  end
end)
