# The policy of docker-compose.yml's three regions. They apply it whenever it is saved.
version: 1
regions: [milano, roma, napoli]

limits:
  # Each region counts this one by itself.
  - {name: api, per: user|ip, rate: 20/s, burst: 100}

  # These have a home, and count once for all three.
  - {name: sms, per: phone, rate: 4/minute, home: milano}
  - {name: plan, per: tenant, rate: 100000/month, algorithm: fixed_window, status: 402, home: roma}
