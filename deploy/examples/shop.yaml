# yaml-language-server: $schema=../../bucket/policy/policy.schema.json
#
# A shop's API, with a rate for each tier of customer.
#
# Send `path`, `ip`, and for someone signed in `user` and `tier`. Run the nodes
# with --geoip, which adds `country` and `eu`.
#
#   varco policy explain shop.yaml path=/api/cart user=ada tier=standard country=IT
version: 1
identify: {paths: loose} # /API/cart and /api/cart/ are /api/cart too

limits:
  - name: shop
    match: {path: /api/*}
    per: user|ip
    rate: 20/s # anonymous visitors: whoever fits no variant
    burst: 100
    variants: # the first that fits wins, so the narrower ones come first
      - {name: vip, match: {tier: vip}, rate: 150/s, burst: 300}
      - {name: italy, match: {tier: standard, country: IT}, rate: 120/s, burst: 250}
      - {name: eu, match: {tier: standard, eu: true}, rate: 80/s, burst: 250}
      - {name: standard, match: {tier: standard}, rate: 80/s, burst: 250}
    timezone: Europe/Rome
    schedule: # scales every tier's rate, and no burst
      # Black Friday to Cyber Monday.
      - {during: {from: 2027-11-26, until: 2027-11-29}, scale: 2.5}
      # Weekday evenings.
      - {during: {days: [mon-fri], hours: "18:00-22:00"}, scale: 1.5}
    message: You are browsing very fast. Please wait a moment.

fallback: {for: 15m, per_ip: 50/s}
