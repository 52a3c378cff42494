local typedefs = require "kong.db.schema.typedefs"

return {
  name = "varco",
  fields = {
    { protocols = typedefs.protocols_http },
    { config = {
      type = "record",
      fields = {
        -- The nodes' HTTP ports, as host:port.
        { nodes = {
          type = "array", required = true, len_min = 1, default = { "127.0.0.1:8429" },
          elements = { type = "string", match = "^%S+:%d+$" },
        } },
        -- For nodes that have one. It may be a reference to a vault.
        { api_token = { type = "string", referenceable = true } },
        -- For nodes with --tls-cert. The authorities are Kong's lua_ssl_trusted_certificate.
        { tls = { type = "boolean", required = true, default = false } },
        { tls_verify = { type = "boolean", required = true, default = true } },
        -- The DNS name in the nodes' certificates, if it is not the host in nodes.
        { tls_server_name = { type = "string" } },
        { connect_timeout_ms = { type = "integer", required = true, default = 250, between = { 1, 60000 } } },
        -- Keep it a second above the policy's forward_auth.max_delay.
        { timeout_ms = { type = "integer", required = true, default = 3000, between = { 1, 60000 } } },
        -- Idle connections to each node, in each worker.
        { keepalive_pool = { type = "integer", required = true, default = 64, between = { 1, 10000 } } },
        -- Whether a request passes when no node answers.
        { fault_tolerant = { type = "boolean", required = true, default = true } },
        { hide_client_headers = { type = "boolean", required = true, default = false } },
      },
    } },
  },
}
