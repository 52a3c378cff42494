package format1_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
)

// spellings has what each key may be given, with " ; " between. What follows " ! " is wrong,
// or is right only now and then. <key> stands for a spelling of that key, and {{a b?}} for a map
// that has a and may have b.
var spellings = map[string]string{
	"policy": "{{limits regions? version? fallback? identify? forward_auth?}}",
	"limits": "[<limit>] ; [<limit>, <limit>] ! [] ; <limit> ; [&l <limit>, {<<: *l, name: z}]",
	"limit": "{{name rate per match? except? burst? cost? status? message? variants? adaptive? reputation? schedule? timezone?}} ; " +
		"{{name rate algorithm per? variants? unit? shadow? hidden? charge? caller_rate? on_partition? allowance? schedule?}} ; " +
		"{name: <name>, algorithm: concurrency, max: <max>, <<: {{per? allowance? on_partition? variants?}}} ; " +
		"{name: <name>, algorithm: fixed_window, rate: 900/mo, <<: {{starts_on? variants? caller_rate?}}} ! " +
		"{{name? rate? max? algorithm? burst? home? replaces? starts_on? adaptive? reputation? schedule? charge? caller_rate?}}",
	"variants": "[<variant>] ; [<variant>, <variant>, <variant>] ! [] ; <variant>",
	"variant":  "{{name match share}} ; {{name match? except? rate? cost? status? message?}} ! {{name? rate? max? burst? starts_on? adaptive? per?}}",
	"name":     "a ; b ; c ; d ; E ; f ; g ; 007 ; _a.b:c-d ; ' h ' ; null ! -a ; a b ; é ; fallback.per_ip ; ''",
	"rate": "100/s ; 100/S ; 1_000 per 2 minutes ; 90 / 1 Hour ; 500/1.5s ; 77/1h30m ; 99/wk ; 120/10ms ; 9999/366d ! 0/s ; UNLIMITED ; " +
		"5/month ; 5/1y ; 5/2629746s ; 5/2mo ; 5/M ; 5/1M ; 5/367d ; 5/0.5ms ; 5/ ; 5/0s ; 5/11s ; 5/1 ; 5 ; +5/s ; 10001/d ; 999999999999999/ms ; 1000000000000000/s",
	"burst":          "50 ; 1_00 ; 2500 ! 0 ; 1 ; -1 ; 1.0",
	"max":            "4 ; 0 ; 10000 ; Unlimited ! 10001",
	"cost":           "1 ; 2 ; 03 ! 0 ; 5000",
	"allowance":      "0 ; 1 ! 60 ; 100000",
	"starts_on":      "1 ; 31 ! 0 ; 32",
	"status":         "429 ; 402 ; ' 402' ! 503",
	"version":        "1 ; '1' ! 2 ; 1.0",
	"algorithm":      "token_bucket ; Leaky-Bucket ; fixed window ; SLIDING_LOG ; sliding_window ! concurrency ; gcra",
	"charge":         "allowed ; Always ! never",
	"on_partition":   "lease ; DENY ; allow ! wait",
	"unit":           "<name>",
	"replaces":       "<name> ; [a, a, b] ! []",
	"shadow":         "true ; Yes ; ON ; false ; no ; off ! y ; 1",
	"hidden":         "<shadow>",
	"caller_rate":    "<shadow>",
	"watch":          "<shadow>",
	"openai_headers": "<shadow>",
	"message":        `Slow down. ; " a\n\tb  c " ; '' ; "<é&>\u2028" ! "a\x01"`,
	"regions":        "roma ; [roma, Milano.1] ! [] ; [roma, roma] ; _a",
	"home":           "roma ! bari ; ''",
	"per":            "ip ; user|ip ; [user, tenant] ; [' b | a ', a-b, IP] ! [] ; 'a,b' ; a| ; [a, a|b] ; a b",
	"match":          "<clause> ; [<clause>, <clause>] ! [] ; {} ; [{}] ; a",
	"except":         "<match>",
	"clause":         "{{ip? path? method? host? t}} ; {{ip}} ; {{path}}",
	"ip": "10.0.0.1 ; 10.1.2.3/8 ; 10.2.0.0/16 ; '[2001:DB8::1]:80' ; ::ffff:10.0.0.1 ; ::ffff:10.0.0.0/104 ; ::ffff:0:0/90 ; fe80::1%eth0 ; " +
		"10.0.0.1:80 ; 2001:DB8:* ; '*' ; '' ; Unknown ; [10.0.0.2, 10.*] ! 10.0.0 ; 010.0.0.1 ; '[10.0.0.1]' ; 10.0.0.0/33",
	"path": "/a ; /a/* ; /b/*/c ; '*.php' ; /a/../b/./ ; //a//.. ; /%61%2f%2E%2e/%FF%2 ; /%2561 ; 'HTTP://h/a?q#f' ; 'https://h?a/b' ; " +
		"ftp://h/a ; a/../b ; 10.0.0.0/8 ; '' ; [/a, /b] ! /%2a",
	"method": "get ; [Post, é] ; 'p*' ! 'a b' ; a|b",
	"host":   "Example.COM ; '*.example.com'",
	"t":      "a ; b ; ' a' ; a* ; '*b' ; a*b*c ; abc ; ~ ; 1.10 ; 10.0.0.9/24 ; 10.0.0.7 ; [c, d] ! [] ; [[a]]",
	"share":  "10% ; 0% ; 33.333 % ; .5% ; 20.0000% ! 100% ; 10 ; 0.0001% ; 101%",
	"adaptive": "{max: 1000000/ms, <<: {{confidence? every? few? watch?}}} ; {min: 1/366d} ; {min: 1/7h, max: 60001/s} ; false ! " +
		"true ; {} ; {min: <rate>} ; {max: <rate>}",
	"confidence":      "0.5 ; .999 ; 97.5 % ! 1 ; 49%",
	"every":           "1s ; 1.5m ; 1h ! 7s ; 1.5s ; 2h",
	"few":             "1 ; 100_000 ! 0 ; 100001",
	"reputation":      "<shadow> ; {} ; {min: 0.001, max: 1000} ; {half_life: 10s} ; {half_life: 1w 2 days} ! {min: 1.1} ; {max: .9} ; {half_life: 9s} ; {half_life: 367d}",
	"timezone":        "utc ; Europe/Rome ; AMERICA/new_york ; Etc/UTC ! Local ; ''",
	"schedule":        "[{{during scale}}] ; [{{during scale}}, {{during scale}}] ; [] ! [{{during? scale?}}]",
	"scale":           "2 ; .001 ; 1.50 ; 1000. ! 0 ; 1000.001 ; 1e3",
	"during":          "{{days hours? from? until?}} ; {{hours}} ! {}",
	"days":            "mon ; [Fri - MON, wednes] ; 'sat,sun' ; tue–thu ! mo ; [] ; mon- ; mondays",
	"hours":           "'9:00-17:30' ; '22:00 – 06:00' ; '00:00-24:00' ! '24:00-01:00' ; '09:00-09:00' ; 9-17 ; '09:00'",
	"from":            "2027-11-26 ; 1971/1/1 ! 1970-12-31 ; 2027-02-30",
	"until":           "2027-11-26 ; 2200-12-31 ! 2027-1-1 ; 2201-01-01",
	"fallback":        "{{for? per_ip?}}",
	"for":             "1h30m ; 0.001ms ; 36500d ! 0s ; 36501d ; 1mo ; h ; ''",
	"per_ip":          "<rate>",
	"forward_auth":    "{{max_delay? openai_headers?}}",
	"max_delay":       "0s ; 25 sec ! 26s",
	"leeway":          "0s ; 5m ! 301s",
	"identify":        "{{trusted_proxies? headers? jwt?}}",
	"trusted_proxies": "[] ; ' 10.1.1.1/8' ; [::ffff:1.2.3.4, fe80::1%eth0, ::/0] ! '1.2.3.4:80'",
	"headers":         "{} ; {k: X-Key, a: ' B '} ! {host: A} ; {user: A} ; {k: a b}",
	"header":          "X-Token ! ''",
	"jwt":             "{{jwks_url claims issuer? audience? algorithms? leeway? header?}} ; {{key_file claims algorithms?}} ! {{jwks_url? key_file? claims?}}",
	"jwks_url":        "https://id.example.com/k ; HTTP://id.example.com ! ftp://id.example.com ; https://u@id.example.com ; 'https://'",
	"key_file":        "/k ! ''",
	"claims":          "{user: sub, org: ' o '} ! {} ; {ip: a}",
	"issuer":          "i ! ''",
	"audience":        "a ; [b, a, b] ! []",
	"algorithms":      "eddsa ; [RS256, es256, rs256] ; [hs512, HS256] ! [HS256, RS256] ; none ; []",
}

func spell(random *rand.Rand, key string) string {
	if random.IntN(500) == 0 {
		return []string{"", "[x]", "{x: y}"}[random.IntN(3)]
	}
	choices, odd, hasOdd := strings.Cut(spellings[key], " ! ")
	if hasOdd && random.IntN(12) == 0 {
		choices = odd
	}
	each := strings.Split(choices, " ; ")
	return placeholder.ReplaceAllStringFunc(each[random.IntN(len(each))], func(found string) string {
		if found[0] == '<' {
			return spell(random, strings.Trim(found, "<>"))
		}
		var entries []string
		for word := range strings.FieldsSeq(strings.Trim(found, "{}")) {
			if name, optional := strings.CutSuffix(word, "?"); !optional || random.IntN(3) == 0 {
				entries = append(entries, fmt.Sprintf("%s: %s", name, spell(random, name)))
			}
		}
		return "{" + strings.Join(entries, ", ") + "}"
	})
}

var placeholder = regexp.MustCompile(`<[a-z_]+>|\{\{[a-z_? ]+\}\}`)
