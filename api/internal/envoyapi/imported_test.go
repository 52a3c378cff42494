package envoyapi_test

import "testing"

func TestImportedRulesMatchAsTheirTreeDid(t *testing.T) {
	start(t, imported(`
domain: d
descriptors:
  - {key: k, rate_limit: {unit: day, requests_per_unit: 10},
     descriptors: [{key: sub, rate_limit: {unit: day, requests_per_unit: 11}}]}
  - {key: k, value: "a*", rate_limit: {unit: day, requests_per_unit: 20}}
  - {key: k, value: "*b*c", rate_limit: {unit: day, requests_per_unit: 30}}
  - {key: k, value: abc, rate_limit: {unit: day, requests_per_unit: 40}}
  - {key: k, value: friend}
  - {key: pool, value: "files/*", share_threshold: true, rate_limit: {unit: day, requests_per_unit: 5},
     descriptors: [{key: user, rate_limit: {unit: day, requests_per_unit: 6}}]}
  - {key: twice, descriptors: [{key: twice, value: "2", rate_limit: {unit: day, requests_per_unit: 7}}]}
  - {key: method, value: get, rate_limit: {unit: day, requests_per_unit: 8}}
  - {key: path, rate_limit: {unit: day, requests_per_unit: 8}}
  - {key: remote_address, value: 10.0.0.0/8, rate_limit: {unit: day, requests_per_unit: 8}}
  - {key: ip, rate_limit: {unit: day, requests_per_unit: 8}}
  - {key: domain, rate_limit: {unit: day, requests_per_unit: 8}}
  - {key: a_b, value: c, rate_limit: {unit: day, requests_per_unit: 9}}
`)).expect(`
		# The exact value, else the first wildcard in the file, else the bare key.
		d: k=abc -> OK: OK 39 of 40/DAY
		d: k=abbc -> OK: OK 19 of 20/DAY
		d: k=a -> OK: OK 19 of 20/DAY
		d: k=xbyc -> OK: OK 29 of 30/DAY
		d: k=bc -> OK: OK 29 of 30/DAY
		d: k=z -> OK: OK 9 of 10/DAY
		# Each value counts by itself, the empty one too.
		d: k=z; k=y; k=; k= -> OK: OK 8 of 10/DAY; OK 9 of 10/DAY; OK 9 of 10/DAY; OK 8 of 10/DAY
		# A dead end is not tried again under the bare key.
		d: k=z sub=1; k=abc sub=1; k=a sub=1 -> OK: OK 10 of 11/DAY; OK 0; OK 0
		# The rule is the last entry's, and order counts.
		d: k=z other=1; k=z sub=1 more=1; sub=1 k=z; twice=1 -> OK: OK 0; OK 0; OK 0; OK 0
		d: twice=1 twice=2; twice=2 twice=1 -> OK: OK 6 of 7/DAY; OK 0
		# An allow-list entry, no match and an unknown domain.
		d: k=friend; unknown=1 -> OK: OK 0; OK 0
		other: k=z -> OK: OK 0
		# share_threshold pools its own level only.
		d: pool=files/1; pool=files/2 -> OK: OK 4 of 5/DAY; OK 3 of 5/DAY
		d: pool=files/1 user=a; pool=files/2 user=a; pool=files/2 user=b -> OK: OK 5 of 6/DAY; OK 4 of 6/DAY; OK 5 of 6/DAY
		# No key is normalised, no value is a network, and no separator joins two.
		d: method=get; method=GET -> OK: OK 7 of 8/DAY; OK 0
		d: path=/a; path=//a; path=/a?b -> OK: OK 7 of 8/DAY; OK 7 of 8/DAY; OK 7 of 8/DAY
		d: remote_address=10.0.0.0/8; remote_address=10.0.0.1 -> OK: OK 7 of 8/DAY; OK 0
		d: ip=2001:db8::1; ip=2001:db8::2 -> OK: OK 7 of 8/DAY; OK 7 of 8/DAY
		d: domain=other -> OK: OK 7 of 8/DAY
		other: domain=d -> OK: OK 0
		d: a_b=c; a=b_c -> OK: OK 8 of 9/DAY; OK 0
	`)
}

func TestImportedRulesCountAsTheyDid(t *testing.T) {
	start(t, imported(`
domain: d
descriptors:
  - {key: two, rate_limit: {unit: DAY, requests_per_unit: 2, name: two}}
  - {key: ten, rate_limit: {unit: hour, requests_per_unit: 10}}
  - {key: none, rate_limit: {unit: day, requests_per_unit: 0}}
  - {key: free, rate_limit: {unlimited: true, replaces: [{name: two}]}}
  - {key: more, rate_limit: {unit: month, requests_per_unit: 9, replaces: [{name: two}]}}
  - {key: trial, shadow_mode: true, rate_limit: {unit: year, requests_per_unit: 1},
     descriptors: [{key: real, rate_limit: {unit: week, requests_per_unit: 1}}]}
`)).expect(`
		# One descriptor denies the request, and denied hits count on all of them.
		d*2: two=a; ten=a -> OK: OK 0 of 2/DAY; OK 8 of 10/HOUR
		d: two=a; ten=a -> OVER: OVER 0 of 2/DAY; OK 7 of 10/HOUR
		d: ten=a +8 -> OVER: OVER 0 of 10/HOUR
		d: ten=a -> OVER: OVER 0 of 10/HOUR
		# A descriptor's hits stand for the request's. None passes at the limit, but not past it.
		d*3: ten=b; ten=c +5; ten=d +0 -> OK: OK 7 of 10/HOUR; OK 5 of 10/HOUR; OK 10 of 10/HOUR
		d: ten=c +5 -> OK: OK 0 of 10/HOUR
		d: ten=c +0 -> OK: OK 0 of 10/HOUR
		d: ten=c +3 -> OVER: OVER 0 of 10/HOUR
		d: ten=c +0 -> OVER: OVER 0 of 10/HOUR
		# A refund is always OK, pays off debt first, and stops at nothing used.
		d: ten=c -1 -> OK: OK 0 of 10/HOUR
		d: ten=c -4 -> OK: OK 2 of 10/HOUR
		d: ten=c -99; ten=b -> OK: OK 10 of 10/HOUR; OK 6 of 10/HOUR
		d: ten=c -> OK: OK 9 of 10/HOUR
		d: none=a -> OVER: OVER 0 of 0/DAY
		d*999: free=a -> OK: OK 4294967295
		# Shadow mode counts and never denies, and is not inherited.
		d*2: trial=a -> OK: OK 0 of 1/YEAR
		d*2: trial=a real=a -> OVER: OVER 0 of 1/WEEK
		# A replaced rule is neither asked nor charged, whichever comes first.
		d: two=a; more=a -> OK: OK 0; OK 8 of 9/MONTH
		d: free=a; two=b -> OK: OK 4294967295; OK 0
		d: two=b -> OK: OK 1 of 2/DAY
		# An override skips the tree and shadow mode, in a domain that is known.
		d: two=a 5/HOUR; unknown=a 1/DAY/3 -> OK: OK 4 of 5/HOUR; OK 0 of 1/DAY/3
		d: two=a 7/HOUR; two=a 7/DAY; two=z 7/HOUR -> OK: OK 5 of 7/HOUR; OK 6 of 7/DAY; OK 6 of 7/HOUR
		d*2: trial=b 1/MONTH -> OVER: OVER 0 of 1/MONTH
		d: free=a 0/YEAR -> OVER: OVER 0 of 0/YEAR
		other*2: two=a 1/HOUR -> OK: OK 0
	`)
}
