# Each way in which the prover spends steps, on shares and on warnings.
limits:
  - {name: never, rate: 1/s, match: {a: [x, y]}, except: [{a: x}, {a: "y*"}], variants: [{name: v, match: {a: z}}]}
  - name: values
    per: u
    rate: 1/s
    match: [{a: "*"}, {ip: 10.0.0.0/8, method: get}]
    except: {b: [p, "q*r*s"], ip: 10.9.0.0/16}
    variants:
      - {name: net, match: {ip: 10.1.0.0/16}, share: 1%}
      - {name: other-net, match: {ip: [10.2.0.0/16, "2001:db8:aaaa:bbbb:cccc::/80"]}, share: 2%}
      - {name: address, match: {ip: "10.1.2.3:80"}, share: 3%}
      - {name: any-ip, match: {ip: "10.*"}, share: 4%}
      - {name: start, match: {path: /a/*, method: get}, share: 5%}
      - {name: other-start, match: [{path: /b/*}, {method: post}], share: 6%}
      - {name: end, match: {path: "*.php"}, except: {path: /a/*}, share: 7%}
      - {name: exact, match: {path: [/b/a-path-that-is-long-enough-to-count-for-more.css, /c]}, share: 8%}
      - {name: excepted, match: {b: qqrrss, ip: 10.9.1.0/24}}
      - {name: own-except, match: {c: d}, except: {c: "*"}}
      - {name: wide, match: {c: [d, "e*"]}}
      - {name: covered, match: {f: g, c: [d, ee]}}
      - {name: empty, match: {}}
      - {name: after, match: {h: i}}
  - name: whole
    per: u
    rate: 1/s
    match: {a: b}
    variants:
      - {name: contradicts, match: {a: c}}
      - {name: all, match: {d: e}, share: 100%}
      - {name: covered, match: {d: e, f: g}}
      - {name: rest}
      - {name: after, match: {h: i}}
