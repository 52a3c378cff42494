-- Asks Varco about each request, in place of Kong's own rate-limiting plugin.

local ask = require "kong.plugins.varco.nodes"

local Varco = {
  -- Beside rate-limiting, and so after the plugins that find the consumer.
  PRIORITY = 911,
  VERSION = "1.0.0",
}

-- Headers of the client's that describe its own connection or body, or that
-- only this plugin may write.
local WITHHELD = {
  ["connection"] = true, ["content-length"] = true, ["expect"] = true, ["host"] = true, ["keep-alive"] = true,
  ["te"] = true, ["trailer"] = true, ["transfer-encoding"] = true, ["upgrade"] = true,
  ["x-forwarded-for"] = true, ["x-forwarded-host"] = true, ["x-forwarded-method"] = true, ["x-forwarded-uri"] = true,
  ["x-consumer-id"] = true, ["x-consumer-custom-id"] = true, ["x-consumer-username"] = true, ["varco-token"] = true,
}

-- Kong's own limiter sends these, so its clients may read them.
local ALSO_AS = {
  ["X-RateLimit-Limit"] = "RateLimit-Limit",
  ["X-RateLimit-Remaining"] = "RateLimit-Remaining",
  ["X-RateLimit-Reset"] = "RateLimit-Reset",
}

local function describe_request(conf)
  local lines = { "GET /v1/auth/nginx HTTP/1.1\r\nHost: varco\r\n" }
  local function add(name, value)
    if type(value) == "string" then
      lines[#lines + 1] = name .. ": " .. value:gsub("[\r\n]", " ") .. "\r\n"
    end
  end

  add("Varco-Token", conf.api_token)
  add("X-Forwarded-For", kong.client.get_forwarded_ip())
  add("X-Forwarded-Method", kong.request.get_method())
  add("X-Forwarded-Uri", kong.request.get_path_with_query())
  add("X-Forwarded-Host", kong.request.get_host())

  local consumer = kong.client.get_consumer()
  if consumer then
    add("X-Consumer-ID", consumer.id)
    add("X-Consumer-Custom-ID", consumer.custom_id)
    add("X-Consumer-Username", consumer.username)
  end

  -- Zero asks for all: with a cap, a client could bury its key under padding.
  for name, values in pairs(ngx.req.get_headers(0)) do
    if not WITHHELD[name] then
      for _, value in ipairs(type(values) == "table" and values or { values }) do
        add(name, value)
      end
    end
  end
  lines[#lines + 1] = "\r\n"
  return lines
end

local function client_headers(conf, answer)
  local headers = { ["Retry-After"] = answer.headers["Retry-After"] }
  if conf.hide_client_headers then
    return headers
  end
  for name, value in pairs(answer.headers) do
    if name:lower():find("ratelimit", 1, true) then
      headers[name] = value
      headers[ALSO_AS[name] or name] = value
    end
  end
  return headers
end

-- The test by which Kong chooses to answer with a gRPC status.
local function is_grpc()
  local content_type = ngx.var.content_type or ""
  return content_type:find("application/grpc", 1, true) == 1 and kong.request.get_http_version() == 2
end

local function percent_encode(byte)
  return ("%%%02X"):format(byte:byte())
end

local function deny(status, problem, headers)
  if not is_grpc() then
    headers["Content-Type"] = "application/problem+json"
    return kong.response.exit(status, problem .. "\n", headers)
  end
  -- Given no Content-Type, Kong turns the status into gRPC's and the body into grpc-message,
  -- which must be percent-encoded. Only 429 becomes RESOURCE_EXHAUSTED.
  local message = problem:gsub("[%%%c\128-\255]", percent_encode)
  return kong.response.exit(status == 402 and 429 or status, message, headers)
end

function Varco:access(conf)
  local answer, err = ask(conf, describe_request(conf))
  if not answer then
    kong.log.err("no Varco node answered: ", err)
    if conf.fault_tolerant then
      return
    end
    local body = { message = "The rate limit cannot be checked right now." }
    return kong.response.exit(503, body, { ["Retry-After"] = "1" })
  end

  local headers = client_headers(conf, answer)
  if answer.status == 200 then
    return kong.response.set_headers(headers)
  end
  local status = tonumber(answer.headers["Varco-Status"])
  if not status then
    kong.log.err("a node answered ", answer.status, ": check config.nodes and config.api_token")
    return kong.response.exit(500)
  end
  return deny(status, answer.headers["Varco-Problem"], headers)
end

return Varco
