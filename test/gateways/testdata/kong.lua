-- The few calls of Kong's plugin kit that the plugin makes, on plain nginx. The
-- header Test-Consumer stands in for an authentication plugin.

local function set_headers(headers)
  for name, value in pairs(headers or {}) do
    ngx.header[name] = value
  end
end

-- Kong answers a gRPC call with a gRPC status, unless the plugin names a Content-Type.
local GRPC_STATUS = { [429] = 8, [503] = 14 }
local GRPC_INTERNAL = 13

local function exit(status, body, headers)
  ngx.status = status
  set_headers(headers)
  local text = type(body) == "table" and body.message or body or ""
  local grpc_call = ngx.req.http_version() == 2 and (ngx.var.content_type or ""):match("^application/grpc")
  if grpc_call and not ngx.header["Content-Type"] then
    set_headers({ ["grpc-status"] = GRPC_STATUS[status] or GRPC_INTERNAL, ["grpc-message"] = text })
    text = ""
  end
  ngx.print(text)
  return ngx.exit(status)
end

rawset(_G, "kong", {
  client = {
    get_forwarded_ip = function() return ngx.var.remote_addr end,
    get_consumer = function()
      local name = ngx.var.http_test_consumer
      return name and { id = "id of " .. name, username = name, custom_id = ngx.null }
    end,
  },
  request = {
    get_method = function() return ngx.req.get_method() end,
    get_path_with_query = function() return ngx.var.request_uri end,
    get_http_version = function() return ngx.req.http_version() end,
    get_host = function() return ngx.var.host end,
  },
  response = {
    set_headers = set_headers,
    exit = exit,
  },
  log = { err = function(...) ngx.log(ngx.ERR, ...) end },
})
package.loaded["kong.db.schema.typedefs"] = { protocols_http = {} }

local handler = require "kong.plugins.varco.handler"
local schema = require "kong.plugins.varco.schema"

-- Runs the plugin with conf, and the schema's defaults for the rest.
return function(conf)
  for _, field in ipairs(schema.fields[2].config.fields) do
    local name, rule = next(field)
    if conf[name] == nil then
      conf[name] = rule.default
    end
  end
  return handler:access(conf)
end
