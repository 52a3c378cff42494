# varco policy test deploy/examples/sign-in.yaml deploy/examples/tests/sign-in.yaml
tests:
  - name: the right password never counts
    attributes: {action: sign-in, account: ada, ip: 203.0.113.7}
    checks:
      - {reserve: try, times: 5, units: {failures: 1}, expect: allowed}
      - {settle: try, units: {failures: 0}}
      - {reserve: try, times: 5, units: {failures: 1}, expect: allowed}

  - name: five failures close an account for a quarter of an hour, from anywhere
    attributes: {action: sign-in, account: ada, ip: 203.0.113.7}
    checks:
      - {reserve: guess, times: 5, units: {failures: 1}, expect: allowed}
      - {settle: guess, units: {failures: 1}}
      - {after: 14m, reserve: guess, units: {failures: 1}, attributes: {ip: 198.51.100.4}, expect: denied, denied_by: account-failures}
      - {after: 1m, reserve: guess, units: {failures: 1}, expect: allowed}

  - name: an address that goes on guessing is banned, and for longer the second time
    attributes: {action: sign-in, ip: 203.0.113.7}
    checks:
      - {reserve: guess, times: 20, units: {failures: 1}, expect: allowed}
      - {settle: guess, units: {failures: 1}}
      - {reserve: guess, units: {failures: 1}, expect: denied, reason: banned, retry_after: 2h}
      - {after: 90m, reserve: guess, units: {failures: 1}, expect: denied, reason: banned, retry_after: 30m}
      - {after: 30m, reserve: guess, times: 20, units: {failures: 1}, expect: allowed}
      - {settle: guess, units: {failures: 1}}
      - {reserve: guess, units: {failures: 1}, expect: denied, reason: banned, retry_after: 4h}

  - name: three codes an hour for a phone, each at its price
    attributes: {action: sms, phone: "+390655501234"}
    checks:
      - {times: 3, every: 1m, expect: allowed, remaining: {sms-budget: 4985}}
      - {expect: denied, denied_by: sms-per-phone, retry_after: 58m}
      - {attributes: {phone: "+12025550123"}, expect: allowed, remaining: {sms-budget: 4965}}
