# The part of the OpenAPI document that is written by hand. `go generate ./api/varcov1` adds the
# routes and schemas of administration, so a new method there needs nothing here.
#
# Whatever this file says of one of those is laid over the generated text, which is how a field
# gets its bounds. A schema with x-message gives that message's schema another name.

# Parts that are used more than once below. The generator leaves this section out.
x-shared:
  errors: &errors
    "400": {$ref: "#/components/responses/Invalid"}
    "401": {$ref: "#/components/responses/Unknown"}
    "403": {$ref: "#/components/responses/Forbidden"}
    "503": {$ref: "#/components/responses/Unavailable"}
    default: {$ref: "#/components/responses/Error"}
  gateway-answers: &gateway-answers
    "200": {$ref: "#/components/responses/Pass"}
    "402": {$ref: "#/components/responses/Refused"}
    "403": {$ref: "#/components/responses/RefusedOrForbidden"}
    "429": {$ref: "#/components/responses/Refused"}
    "503": {$ref: "#/components/responses/Unavailable"}
    default: {$ref: "#/components/responses/Error"}
  limit-headers: &limit-headers
    RateLimit-Policy: {$ref: "#/components/headers/RateLimit-Policy"}
    RateLimit: {$ref: "#/components/headers/RateLimit"}
    X-RateLimit-Limit: {$ref: "#/components/headers/X-RateLimit-Limit"}
    X-RateLimit-Remaining: {$ref: "#/components/headers/X-RateLimit-Remaining"}
    X-RateLimit-Reset: {$ref: "#/components/headers/X-RateLimit-Reset"}
  openai-headers: &openai-headers
    x-ratelimit-limit-requests: {$ref: "#/components/headers/x-ratelimit-limit-requests"}
    x-ratelimit-remaining-requests: {$ref: "#/components/headers/x-ratelimit-remaining-requests"}
    x-ratelimit-reset-requests: {$ref: "#/components/headers/x-ratelimit-reset-requests"}
    x-ratelimit-limit-tokens: {$ref: "#/components/headers/x-ratelimit-limit-tokens"}
    x-ratelimit-remaining-tokens: {$ref: "#/components/headers/x-ratelimit-remaining-tokens"}
    x-ratelimit-reset-tokens: {$ref: "#/components/headers/x-ratelimit-reset-tokens"}
  problem: &problem {content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}}
  count: &count {type: integer, format: int64, minimum: 0}
  check-fields: &check-fields
    attributes: {$ref: "#/components/schemas/Attributes"}
    cost:
      <<: *count
      description: Taken from each limit without a unit. 0 takes nothing, and is allowed if 1 would be.
      default: 1
      maximum: 999999999999999
    units: {$ref: "#/components/schemas/Units"}
    rates: {$ref: "#/components/schemas/Rates"}
    incoming: {$ref: "#/components/schemas/Incoming"}
  wait: &wait
    <<: *count
    description: How long the check may wait for its turn, instead of being denied.
    maximum: 300000
  ttl: &ttl
    type: integer
    description: How long from now the reservation lasts.
    format: int64
    minimum: 1
    default: 60000
    maximum: 86400000
  reason: &reason
    type: string
    description: "exhausted: it passes later. banned: it passes after its subject's ban. too_large: it never fits. partitioned: no owner is in reach."
    enum: [exhausted, too_large, partitioned, banned]
  subreason: &subreason
    type: string
    description: "On some denials. blocked: by an operator, until the time to retry if there is one. spent: a quota that does not renew. over_share: a fair limit keeps what is left for other tenants. queued: what is left is kept for checks that wait. queue_full: too many wait already. More may be added."
  strict: &strict {type: object, additionalProperties: false}
  gateway: &gateway {tags: [gateways], security: [{}, {header: []}]}
  forwarded: &forwarded
    - {$ref: "#/components/parameters/X-Forwarded-For"}
    - {$ref: "#/components/parameters/X-Forwarded-Method"}
    - {$ref: "#/components/parameters/X-Forwarded-Uri"}
    - {$ref: "#/components/parameters/X-Forwarded-Host"}

openapi: "3.0.3"
info: {title: Varco, version: "1", description: A rate limiter that runs as a cluster. Every node answers for the whole region.}
tags:
  - {name: decisions, description: "A check takes from every limit that it meets, or from none. A denial is never a 5xx."}
  - {name: gateways, description: "These routes take any method as they take GET, and never read a body. The policy's identify names further headers."}
  - {name: admin, description: "Each route is a gRPC method too, and its x-right is the right that a named token needs. A node that is cut off refuses writes, and marks its reads stale."}
  - {name: node, description: These routes also take HEAD.}
security: [{}, {bearer: []}, {header: []}]

paths:
  /v1/check:
    post:
      tags: [decisions]
      operationId: check
      summary: Decide one request
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Check"}}}}
      responses:
        <<: *errors
        "200": {$ref: "#/components/responses/Allowed"}
        "402": {$ref: "#/components/responses/Denied"}
        "403": {$ref: "#/components/responses/DeniedOrForbidden"}
        "429": {$ref: "#/components/responses/Denied"}
  /v1/check/batch:
    post:
      tags: [decisions]
      operationId: checkBatch
      summary: Decide several requests, each on its own
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}}
      responses:
        <<: *errors
        "200": {description: "The decisions, denials too.", content: {application/json: {schema: {$ref: "#/components/schemas/Decisions"}}}}
  /v1/limits:
    post:
      tags: [decisions]
      operationId: limits
      summary: Tell what is left, and take nothing
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/CheckWithoutWait"}}}}
      responses:
        <<: *errors
        "200":
          description: The limits that the check meets.
          headers: *limit-headers
          content: {application/json: {schema: {$ref: "#/components/schemas/Limits"}}}
  /v1/reserve:
    post:
      tags: [decisions]
      operationId: reserve
      summary: Hold units and concurrency slots
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Reserve"}}}}
      responses:
        <<: *errors
        "200": {$ref: "#/components/responses/Allowed"}
        "402": {$ref: "#/components/responses/Denied"}
        "403": {$ref: "#/components/responses/DeniedOrForbidden"}
        "429": {$ref: "#/components/responses/Denied"}
  /v1/settle:
    post:
      tags: [decisions]
      operationId: settle
      summary: Charge what a reservation really used
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Settle"}}}}
      responses:
        <<: *errors
        "200": {description: It is safe to repeat., content: {application/json: {schema: {$ref: "#/components/schemas/Amendment"}}}}
  /v1/extend:
    post:
      tags: [decisions]
      operationId: extend
      summary: Move a reservation's deadline
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Extend"}}}}
      responses:
        <<: *errors
        "200": {description: What became of it., content: {application/json: {schema: {$ref: "#/components/schemas/Amendment"}}}}
  /v1/charge:
    post:
      tags: [decisions]
      operationId: charge
      summary: Record or refund usage after the fact
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Charge"}}}}
      responses:
        <<: *errors
        "200":
          description: It is never denied.
          headers: *limit-headers
          content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}
        "409": {$ref: "#/components/responses/NeedsUpgrade"}
        "500": {$ref: "#/components/responses/OutcomeUnknown"}
  /v1/heartbeat:
    get:
      tags: [decisions]
      operationId: heartbeat
      summary: Tell a client whether to use this node, and which headers identify reads
      responses:
        "200": {description: The node answers checks., content: {application/json: {schema: {$ref: "#/components/schemas/Heartbeat"}}}}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Error"}
  /v1/blocks/take:
    post:
      tags: [decisions]
      operationId: takeBlocks
      summary: Set aside repetitions of checks, for a client to admit by itself within 500 ms
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TakeBlocks"}}}}
      responses:
        <<: *errors
        "200": {description: "One for each that was wanted, in order.", content: {application/json: {schema: {$ref: "#/components/schemas/Blocks"}}}}
  /v1/blocks/return:
    post:
      tags: [decisions]
      operationId: returnBlocks
      summary: Say how much of each block was spent, and give the rest back
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ReturnBlocks"}}}}
      responses:
        <<: *errors
        "200": {description: It is safe to repeat., content: {application/json: {schema: *strict}}}
  /v1/auth:
    get:
      <<: *gateway
      operationId: auth
      summary: Forward-auth for Caddy, Traefik and APISIX
      parameters: *forwarded
      responses: *gateway-answers
  "/v1/auth/{path}":
    get:
      <<: *gateway
      operationId: authPath
      summary: Forward-auth for a gateway that appends the path
      parameters:
        - {$ref: "#/components/parameters/path"}
        - {$ref: "#/components/parameters/X-Forwarded-For"}
        - {$ref: "#/components/parameters/X-Forwarded-Method"}
        - {$ref: "#/components/parameters/X-Forwarded-Uri"}
        - {$ref: "#/components/parameters/X-Forwarded-Host"}
      responses: *gateway-answers
  "/v1/auth/envoy/{path}":
    get:
      <<: *gateway
      operationId: authEnvoy
      summary: Forward-auth for Envoy's ext_authz, which repeats the method and appends the path
      parameters: [{$ref: "#/components/parameters/path"}, {$ref: "#/components/parameters/X-Forwarded-For"}]
      responses: *gateway-answers
  /v1/auth/nginx:
    get:
      <<: *gateway
      operationId: authNginx
      summary: Forward-auth for nginx's auth_request
      parameters: *forwarded
      responses:
        "200": {$ref: "#/components/responses/Pass"}
        "403":
          description: The request is refused. There is no body.
          headers:
            <<: [*limit-headers, *openai-headers]
            Varco-Status: {$ref: "#/components/headers/Varco-Status"}
            Varco-Problem: {$ref: "#/components/headers/Varco-Problem"}
            Retry-After: {$ref: "#/components/headers/Retry-After"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Error"}
  /v1/admin/override/delete: {post: {responses: {"404": {<<: *problem, description: There was none.}}}}
  /healthz:
    get:
      tags: [node]
      operationId: health
      summary: Tell that the process runs
      responses: {"200": {description: It does., content: {text/plain: {schema: {type: string}}}}}
  /readyz:
    get:
      tags: [node]
      operationId: ready
      summary: Tell whether the node can answer checks
      responses:
        "200": {description: "It can, degraded or not.", content: {text/plain: {schema: {type: string}}}}
        "503": {$ref: "#/components/responses/Unavailable"}
  /metrics:
    get:
      tags: [node]
      operationId: metrics
      summary: Give this node's metrics to Prometheus
      responses:
        "200":
          description: They name limits and members, and never a subject.
          headers: {Vary: {schema: {type: string}}}
          content: {text/plain: {schema: {type: string}}}
  "/debug/pprof/{path}":
    get:
      tags: [node]
      operationId: profile
      summary: Give an administrator one of Go's profiles
      parameters:
        - {name: path, in: path, required: true, description: "As in net/http/pprof: profile, heap, goroutine, trace and so on.", schema: {type: string}}
        - {name: seconds, in: query, description: How long to record for., schema: {type: integer, minimum: 1, maximum: 120}}
      responses:
        "200":
          description: The profile, for go tool pprof.
          headers: {Content-Disposition: {schema: {type: string}}, X-Content-Type-Options: {schema: {type: string}}}
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
  /openapi.json:
    get:
      tags: [node]
      operationId: openAPI
      summary: Describe this API
      responses: {"200": {description: This document., content: {application/json: {schema: {type: object}}}}}

components:
  schemas:
    Attributes:
      type: object
      description: What the policy matches on and counts by. A number or boolean is read as its text.
      maxProperties: 64
      additionalProperties: {anyOf: [{type: string, maxLength: 8192}, {type: number}, {type: boolean}]}
    Units:
      type: object
      description: Amounts for the limits that name each unit.
      maxProperties: 64
      additionalProperties: {<<: *count, maximum: 999999999999999}
    Rates:
      type: object
      description: The rate of each limit that has caller_rate.
      maxProperties: 64
      additionalProperties: {type: string, example: "10/s"}
    Incoming:
      <<: *strict
      description: An end user's request, in which the policy's identify finds attributes. The check's own win over those.
      properties:
        peer: {type: string, description: "The address that connected to the application, with or without a port."}
        method: {type: string}
        path: {type: string, description: "As it was sent, with its percent-escapes."}
        host: {type: string}
        headers: {type: array, description: "One for each line, in order. Only those that a heartbeat names are needed.", maxItems: 1000, items: {$ref: "#/components/schemas/Header"}}
    Header: {<<: *strict, properties: {name: {type: string}, value: {type: string}}}
    Heartbeat:
      <<: *strict
      required: [identify_headers, stale]
      properties:
        identify_headers: {type: array, description: "The headers that the policy's identify reads, in lower case.", items: {type: string}}
        stale: {type: boolean, description: "The node is cut off from a majority. It still answers, degraded, so prefer another."}
    TakeBlocks:
      <<: *strict
      properties:
        blocks:
          type: array
          maxItems: 1000
          items:
            <<: *strict
            required: [check]
            properties: {check: {$ref: "#/components/schemas/CheckWithoutWait"}, checks: {type: integer, format: int64, description: The most repetitions to set aside; at least 1.}}
    Blocks:
      <<: *strict
      required: [blocks]
      properties:
        blocks:
          type: array
          items:
            <<: *strict
            required: [checks]
            properties:
              checks: {<<: *count, description: "Zero when there is none to be had, which is no denial."}
              token: {type: string, description: What the block is returned by.}
              decision: {$ref: "#/components/schemas/Decision"}
              error: {$ref: "#/components/schemas/Problem"}
    ReturnBlocks:
      <<: *strict
      properties:
        blocks:
          type: array
          maxItems: 1000
          items: {<<: *strict, required: [token], properties: {token: {type: string, minLength: 1}, used: {<<: *count, description: How many checks it admitted.}}}
    Check: {<<: *strict, properties: {<<: *check-fields, wait_ms: *wait}}
    CheckWithoutWait: {<<: *strict, properties: *check-fields}
    Batch:
      <<: *strict
      required: [checks]
      properties: {checks: {type: array, items: {$ref: "#/components/schemas/Check"}, maxItems: 1000}}
    Reserve: {<<: *strict, properties: {<<: *check-fields, ttl_ms: *ttl, wait_ms: *wait}}
    Charge:
      <<: *strict
      properties:
        attributes: {$ref: "#/components/schemas/Attributes"}
        cost:
          type: integer
          description: "1 by default, or 0 when units are given. A negative one refunds."
          format: int64
          minimum: -999999999999999
          maximum: 999999999999999
        units:
          type: object
          description: Amounts for the limits that name each unit. A negative one refunds.
          maxProperties: 64
          additionalProperties: {type: integer, format: int64, minimum: -999999999999999, maximum: 999999999999999}
        rates: {$ref: "#/components/schemas/Rates"}
        incoming: {$ref: "#/components/schemas/Incoming"}
        id:
          type: string
          description: With one, the charge counts once in each bucket for 5 minutes, and is safe to repeat on any node.
          minLength: 1
          maxLength: 256
    Settle:
      <<: *strict
      description: A unit that is left out is charged as it was held.
      required: [reservation]
      properties: {reservation: {type: string, minLength: 1}, units: {$ref: "#/components/schemas/Units"}}
    Extend: {<<: *strict, required: [reservation], properties: {reservation: {type: string, minLength: 1}, ttl_ms: *ttl}}
    Decision:
      <<: *strict
      description: A denial also has reason and detail, and is an RFC 9457 problem with type, title and violated-policies.
      required: [allowed, status, retry_after_ms, delay_ms, degraded, limits]
      properties:
        allowed: {type: boolean}
        status: {type: integer, enum: [200, 402, 403, 429]}
        reason: *reason
        subreason: *subreason
        detail: {type: string, description: The text for the person who was refused.}
        retry_after_ms: {<<: *count, description: "The earliest that the same check would pass; 0 if it was allowed, or never will be."}
        delay_ms: {<<: *count, description: "How long an allowed request should wait, under a leaky bucket."}
        waited_ms: {<<: *count, description: "How long a check with a wait_ms waited for its turn, if it did."}
        degraded: {type: boolean, description: Some bucket's owner was out of reach.}
        unknown_units: {type: array, description: "The request's units that no limit counts, if any. They were ignored, so check their spelling.", items: {type: string}}
        limits: {type: array, description: "Every limit that was met, in policy order.", items: {$ref: "#/components/schemas/Outcome"}}
        reservation: {type: string, description: "On an allowed reserve: for settle and extend, on any node."}
        headers: {type: array, description: "For a check with an incoming: the headers to give the end user.", items: {$ref: "#/components/schemas/Header"}}
        type: {type: string, format: uri}
        title: {type: string}
        violated-policies: {type: array, description: "The limits that denied, but for hidden ones.", items: {type: string}}
    Decisions:
      <<: *strict
      required: [decisions]
      properties: {decisions: {type: array, description: In the order of the checks., items: {$ref: "#/components/schemas/Decision"}}}
    Limits:
      <<: *strict
      required: [allowed, degraded, limits]
      properties:
        allowed: {type: boolean}
        degraded: {type: boolean, description: Some bucket's owner was out of reach.}
        unknown_units: {type: array, description: "The request's units that no limit counts, if any. They were ignored, so check their spelling.", items: {type: string}}
        limits: {type: array, description: "Every limit that was met, in policy order.", items: {$ref: "#/components/schemas/Outcome"}}
    Outcome:
      <<: *strict
      required: [name, allowed, limit, remaining, reset_ms]
      properties:
        name: {type: string}
        allowed: {type: boolean}
        limit: {<<: *count, description: Its capacity and any credit.}
        remaining: {<<: *count, description: Whole units left after this check.}
        reset_ms: {<<: *count, description: The time until it is full.}
        next_ms: {<<: *count, description: "Only from /v1/limits: the time until remaining next rises, if it will."}
        variant: {type: string, description: The variant that fitted.}
        unit: {type: string, description: "What it counts, if not requests."}
        currency: {type: string, description: "For a limit of money: its code, such as USD. Its figures are then whole billionths of that."}
        amount: {type: integer, format: int64, description: "For a limit of money: what this call costs, or would have. It is negative for a refund."}
        shadow: {type: boolean, description: It never denies; allowed says what it would have done.}
        hidden: {type: boolean, description: It is not for the end user's eyes.}
        unlimited: {type: boolean, description: It does not count this caller; the figures are 0.}
    Amendment:
      <<: *strict
      required: [changed, degraded, expired]
      properties:
        changed: {type: boolean, description: "False if the reservation had been settled, or had run out."}
        degraded: {type: boolean, description: The change is queued for an owner that is out of reach.}
        expired: {type: boolean, description: "Nothing changed because the reservation had run out, and all that it held was charged."}
    BucketName: {x-message: BucketRequest, required: [limit]}
    Bucket:
      properties:
        subject: {pattern: "^[0-9a-f]{32}$"}
        capacity: {minimum: 0}
        remaining: {minimum: 0}
        used: {minimum: 0}
        held: {minimum: 0}
        debt: {minimum: 0}
        reset_ms: {minimum: 0}
    Reputation: {properties: {half_life_ms: {minimum: 0}}}
    Credit: {properties: {remaining: {minimum: 0}}}
    Grant:
      x-message: GrantRequest
      required: [limit, id]
      anyOf: [{required: [units]}, {required: [units_text]}]
      properties: {id: {minLength: 1, maxLength: 256}, units: {minimum: 1, maximum: 999999999999999}}
    Granted: {x-message: GrantResponse, properties: {bucket: {$ref: "#/components/schemas/Bucket"}}}
    SetOverride:
      x-message: SetOverrideRequest
      description: It needs at least one of rate, burst, max, starts_on and block.
      required: [limit]
      properties:
        burst: {minimum: 1, maximum: 999999999999999}
        max: {minimum: 1, maximum: 10000}
        starts_on: {format: int64, minimum: 1, maximum: 31}
        note: {maxLength: 256}
        rate: {example: "500/minute"}
    Override:
      properties:
        subject: {pattern: "^[0-9a-f]{32}$"}
        burst: {minimum: 0}
        max: {minimum: 0}
        starts_on: {format: int64, minimum: 0, maximum: 31}
    ListOverrides: {x-message: ListOverridesRequest}
    Overrides: {x-message: ListOverridesResponse}
    DeleteOverride: {x-message: DeleteOverrideRequest, required: [limit]}
    DeletedOverride: {x-message: DeleteOverrideResponse, properties: {subject: {pattern: "^[0-9a-f]{32}$"}}}
    NodeRequest: {required: [name]}
    ApplyPolicyRequest: {required: [source]}
    FreezeAdaptiveRequest: {required: [limit]}
    ResumeAdaptiveRequest: {required: [limit]}
    Refusal:
      <<: *strict
      description: A denial as the end user sees it.
      required: [type, title, status, detail, reason, retry_after_ms, violated-policies]
      properties:
        type: {type: string, format: uri}
        title: {type: string}
        status: {type: integer, enum: [402, 403, 429]}
        detail: {type: string}
        reason: *reason
        subreason: *subreason
        retry_after_ms: *count
        violated-policies: {type: array, description: "The limits that denied, but for hidden ones.", items: {type: string}}
    Problem:
      <<: *strict
      description: An RFC 9457 problem.
      required: [type, title, status, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        field: {type: string, description: "Where the request is at fault, such as checks[3].cost."}
        outcome: {type: string, description: "With unknown, the charge may have been made. With shed, the node is overloaded and counted nothing.", enum: [unknown, shed]}
  responses:
    Allowed:
      description: The request may pass.
      headers: *limit-headers
      content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}
    Denied:
      description: A limit denied the request.
      headers: {<<: *limit-headers, Retry-After: {$ref: "#/components/headers/Retry-After"}}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Decision"}}}
    Pass: {description: The request may pass. There is no body., headers: {<<: [*limit-headers, *openai-headers]}}
    Refused:
      description: The answer for the end user.
      headers: {<<: [*limit-headers, *openai-headers], Retry-After: {$ref: "#/components/headers/Retry-After"}}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Refusal"}}}
    DeniedOrForbidden:
      description: A limit with status 403 denied the request, and the body has "allowed". Otherwise it is as for Forbidden.
      headers: {<<: *limit-headers, Retry-After: {$ref: "#/components/headers/Retry-After"}}
      content: {application/problem+json: {schema: {anyOf: [{$ref: "#/components/schemas/Decision"}, {$ref: "#/components/schemas/Problem"}]}}}
    RefusedOrForbidden:
      description: The answer for the end user, from a limit with status 403, and the body has "reason". Otherwise it is as for Forbidden.
      headers: {<<: [*limit-headers, *openai-headers], Retry-After: {$ref: "#/components/headers/Retry-After"}}
      content: {application/problem+json: {schema: {anyOf: [{$ref: "#/components/schemas/Refusal"}, {$ref: "#/components/schemas/Problem"}]}}}
    Invalid: {<<: *problem, description: "The request is not valid, and took nothing."}
    Unknown:
      <<: *problem
      description: The token is missing or unknown.
      headers: {WWW-Authenticate: {description: How to send one., schema: {type: string}}}
    Forbidden: {<<: *problem, description: "The request needs a right or a limit that its token lacks, is closed on this node, or came from a web page."}
    Unavailable:
      <<: *problem
      description: This node cannot answer now; try another.
      headers: {Retry-After: {$ref: "#/components/headers/Retry-After"}}
    NeedsUpgrade:
      <<: *problem
      description: It needs an upgrade of the nodes to finish, and the detail names who is behind. Nothing changed.
    OutcomeUnknown: {<<: *problem, description: A charge without an id may have been made. Do not send it again.}
    Error: {<<: *problem, description: "Another error, such as something that is not found, or a body that is too large."}
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: "A named token, the API token or the admin token. What needs one depends on how the node was started."}
    header: {type: apiKey, in: header, name: Varco-Token, description: "The same, where Authorization is somebody else's."}
  parameters:
    X-Forwarded-For:
      name: X-Forwarded-For
      in: header
      description: The client's address, read from the right. Believed only from a trusted proxy.
      schema: {type: string}
    X-Forwarded-Method:
      name: X-Forwarded-Method
      in: header
      description: The request's method. Believed only from a trusted proxy.
      schema: {type: string}
    X-Forwarded-Uri:
      name: X-Forwarded-Uri
      in: header
      description: The request's path and query. Believed only from a trusted proxy.
      schema: {type: string}
    X-Forwarded-Host:
      name: X-Forwarded-Host
      in: header
      description: The request's host. Believed only from a trusted proxy.
      schema: {type: string}
    path: {name: path, in: path, required: true, description: The end user's path. It may have slashes., schema: {type: string}}
  headers:
    Retry-After: {description: Whole seconds. A request that never fits has none., schema: {type: integer, format: int64, minimum: 1}}
    RateLimit-Policy: {description: "For each limit, q units in w seconds (IETF draft, version 10).", schema: {type: string}}
    RateLimit: {description: "For each limit, r remaining and t seconds until it is full.", schema: {type: string}}
    X-RateLimit-Limit: {description: "Of the limit that denied, else the one with least left.", schema: *count}
    X-RateLimit-Remaining: {description: Of that same limit., schema: *count}
    X-RateLimit-Reset: {description: Seconds from now until that limit is full., schema: *count}
    x-ratelimit-limit-requests: {description: With openai_headers in the policy., schema: *count}
    x-ratelimit-remaining-requests: {description: With openai_headers in the policy., schema: *count}
    x-ratelimit-reset-requests: {description: With openai_headers in the policy. A duration such as 6m0s., schema: {type: string}}
    x-ratelimit-limit-tokens: {description: With openai_headers in the policy., schema: *count}
    x-ratelimit-remaining-tokens: {description: With openai_headers in the policy., schema: *count}
    x-ratelimit-reset-tokens: {description: With openai_headers in the policy. A duration such as 6m0s., schema: {type: string}}
    Varco-Status: {description: The status for the end user., schema: {type: integer}, required: true}
    Varco-Problem: {description: "The body for the end user, in ASCII.", schema: {type: string}, required: true}
