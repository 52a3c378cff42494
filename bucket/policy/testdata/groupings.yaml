# The words that may follow an attribute of per.
limits:
  - {name: networks, per: user lowercase|ip /24 /56, rate: 1/s}
  - {name: wide, per: [path lowercase, ip /32 /32], rate: 1/s}
