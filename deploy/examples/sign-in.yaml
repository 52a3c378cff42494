# yaml-language-server: $schema=../../bucket/policy/policy.schema.json
#
# Sign-in protection that counts only failures, and a budget for text messages.
#
# Before testing a password, reserve one failure, so that guesses sent in
# parallel cannot all slip through:
#
#   POST /v1/reserve {"attributes": {"action": "sign-in", "account": "ada", "ip": "203.0.113.7"},
#                     "units": {"failures": 1}}
#
# Then settle {"failures": 0} if the password was right, and {"failures": 1} if
# not. Values are exact: send `account` and `phone` in your own canonical form.
#
# Before sending a code:
#
#   POST /v1/check {"attributes": {"action": "sms", "phone": "+390655501234"}}
version: 1
identify: {paths: loose} # for limits on paths: /A and /a/ are /a too

limits:
  # Guessing one account's password, from anywhere.
  - name: account-failures
    match: {action: sign-in}
    per: account
    rate: 5/15m
    unit: failures
    algorithm: sliding_log
    on_partition: deny
    hidden: true # do not tell a guesser how many tries are left
    message: Too many failed sign-ins. Try again later.

  # Trying many accounts from one address. One that goes on past the limit is banned, for
  # longer each time. The account has no ban, or anyone could lock its owner out for a day.
  - name: address-failures
    match: {action: sign-in}
    per: ip
    rate: 20/hour
    ban: {for: 2h, factor: 2, max: 24h, forget: 7d}
    unit: failures
    algorithm: sliding_log
    on_partition: deny
    hidden: true
    message: Too many failed sign-ins. Try again later.

  - name: sms-per-phone
    match: {action: sms}
    per: phone
    rate: 3/hour
    algorithm: sliding_log
    on_partition: deny
    message: We have sent several codes to this number. Try again later.

  # One budget for everyone, in cents: 50 euros a day.
  - name: sms-budget
    match: {action: sms}
    rate: 5000/day
    algorithm: fixed_window
    timezone: Europe/Rome
    cost: 20 # a message abroad
    variants:
      - {name: domestic, match: {phone: "+39*"}, cost: 5}
    on_partition: deny
    hidden: true
    message: Codes cannot be sent by text message right now.
