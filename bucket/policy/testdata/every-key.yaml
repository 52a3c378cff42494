# Every key of every section, each with a value that is not its default.
version: 1
regions: [roma, milano]
limits:
  - name: api
    match:
      - {path: [/api/*, /caf%E9, /100%25], method: get}
      - {host: Example.COM, peer: [10.1.2.3/8, "", "a\tb"]}
    except: {ip: [192.0.2.0/24, "[2001:DB8::1]:80"]}
    per: [user|ip, tenant]
    rate: 100/minute
    burst: 250
    cost: 2
    status: 402
    message: Slow <down> 100%.
    on_partition: deny
    allowance: 7
    home: milano
    replaces: [plan, streams]
    adaptive: {min: 1/s, max: 10/s, confidence: 0.9, every: 1m, few: 3}
    reputation: {min: 0.25, max: 3, half_life: 2d}
    timezone: europe/rome
    schedule:
      - {during: {from: 2027-11-26, until: 2027-11-29}, scale: 2.5}
      - {during: {days: [fri-mon, wed], hours: "22:00-06:30"}, scale: 0.125}
    variants:
      - {name: vip, match: {tier: a}, except: {user: eve}, rate: 150/s, adaptive: {max: 300/s}}
      - {name: burst, match: {tier: b}, burst: 300, cost: 3, status: 429, message: ""}
      - {name: free, match: {tier: c}, rate: unlimited}
      - {name: blocked, match: {tier: d}, rate: 0/s, message: Blocked.}
      - {name: none, share: 0%}
      - {name: first, share: 12.5%, adaptive: false}
      - {name: second, match: {}, share: 40%}
  - name: plan
    per: tenant
    algorithm: fixed_window
    rate: 100000/month
    starts_on: 15
    unit: tokens
    shadow: true
    hidden: true
    usage: {keep: 400d}
    notify: [80%, 100%]
    charge: always
    caller_rate: true
    variants: [{name: late, match: {plan: late}, starts_on: 28}]
  - {name: streams, algorithm: concurrency, max: 4, on_partition: allow, variants: [{name: more, match: {tier: a}, max: 9}]}
  - {name: queue, algorithm: leaky_bucket, per: ip, rate: 500/s, adaptive: {max: 900/s, watch: true}, replaces: plan}
  - {name: log, algorithm: sliding_log, rate: 5/minute}
  - {name: window, algorithm: sliding_window, rate: 5000/hour}
fallback: {for: 1h, per_ip: 50/s}
identify:
  trusted_proxies: [10.0.0.0/8, "::1"]
  headers: {api_key: X-Api-Key, app: X-App}
  jwt:
    jwks_url: https://id.example.com/jwks
    issuer: https://id.example.com
    audience: [shop, api]
    algorithms: [RS256, es256]
    leeway: 30s
    header: X-Token
    claims: {user: sub, org: org.id}
forward_auth: {max_delay: 5s, openai_headers: true}
