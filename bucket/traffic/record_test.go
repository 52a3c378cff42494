package traffic_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket/traffic"
)

func TestCSVAsPeopleExportIt(t *testing.T) {
	const at, want = "2025-01-29 00:00:01", `1s ip="192.0.2.1" tokens:1200`
	for _, input := range []string{
		"time,ip,tokens\n" + at + ",192.0.2.1,1200",
		"Tokens; IP ;@Timestamp\n1200,0; 192.0.2.1 ;" + at,
		"sep=;\ntime;ip;tokens;;\n;;;;\n" + at + ";192.0.2.1;1 200;;;",
		"note\ttime\tip\ttokens\n\t" + at + "\t192.0.2.1\t1200.0",
		"time|attributes.ip|units.tokens\n" + at + "|192.0.2.1|1.2e3",
		`"time", "ip", "tokens"` + "\n\"" + at + `", "192.0.2.1", "1,200"`,
		"Date,Time,ip,User-Agent,tokens\n2025-01-29,00:00:01,192.0.2.1,-,1200",
		"time,note,ip,tokens\n" + at + ",\"two\n\n\"\"lines\"\", or three\",192.0.2.1,1200",
		"time,note,ip,tokens\n" + at + `,a 5" disk,192.0.2.1,1200`,
		"time,ip,tokens,cost\n" + at + ",192.0.2.1,1200",
		"time,tokens,ip\nip,time,tokens\n192.0.2.1," + at + ",1200",
	} {
		if got, s := read(t, traffic.Options{}, input); !slices.Equal(got, []string{want}) || s.Skipped > 0 {
			t.Errorf("%q\n got %s, skipping %v\nwant %s", input, got, s.Skips, want)
		}
	}
}

func TestBadRowsCostOneLine(t *testing.T) {
	const good = "2025-01-29 00:00:01,192.0.2.1,1\n"
	for row, want := range map[string]string{
		`2025-01-29 00:00:01,"192.0.2.1,1`:    "a quoted cell is not closed",
		`2025-01-29 00:00:01,192.0.2.1,1,200`: "has 4 cells, and the header has 3",
		`2025-01-29 00:00:01,192.0.2.1,1.200`: `units.tokens: the point in "1.200" could mark thousands`,
		`2025-01-29 00:00:01,192.0.2.1,1.5`:   "units.tokens: expected a whole number",
		`2025-01-29 00:00:01,192.0.2.1,-1`:    "units.tokens: expected a whole number",
		`2025-01-29 00:00:01,192.0.2.1,NaN`:   "units.tokens: expected a whole number",
		`01/02/2025 00:00:01,192.0.2.1,1`:     "--dates dmy or --dates mdy",
		`45686.5,192.0.2.1,1`:                 "time: expected a date with a time of day",
		`2025-01-29,192.0.2.1,1`:              "time: expected a date with a time of day",
		`2025-01-29 00:00:01 CST,192.0.2.1,1`: "time: expected a date with a time of day",
		`,192.0.2.1,1`:                        "time: is missing",
		`Total,,3`:                            "time: expected",
	} {
		_, s := read(t, traffic.Options{}, "time,ip,tokens\n"+row+"\n"+good+good)
		if s.Requests != 2 || s.Skipped != 1 || s.Skips[0].Line != 2 || !strings.Contains(s.Skips[0].Reason, want) {
			t.Errorf("%s: %d read, skips %v; want line 2 skipped with %q", row, s.Requests, s.Skips, want)
		}
	}
}

func TestTimesOfRecords(t *testing.T) {
	rome := time.FixedZone("", 3600)
	for text, o := range map[string]traffic.Options{
		"2025-01-29T13:05:00Z":          {Zone: rome},
		"2025-01-29 14:05:00.0000000":   {Zone: rome},
		"2025-01-29 14:05:00+01":        {},
		"2025-01-29 13:05:00 UTC":       {Zone: rome},
		"2025-01-29 13:05:00 +0000 UTC": {},
		"2025-01-29 13:05:00,000":       {},
		"2025/1/29 13:05":               {},
		"29.01.2025 13:05:00":           {},
		"29/Jan/2025:08:05:00 -0500":    {},
		"Jan 29, 2025 @ 13:05:00.000":   {},
		"Wed, 29 Jan 2025 13:05:00 GMT": {},
		"29 January 2025 1:05\u202fpm":  {},
		"29/01/2025 13:05":              {Dates: traffic.DayFirst},
		"1/29/25 1:05:00 PM":            {Dates: traffic.MonthFirst},
		"1738155900":                    {Zone: rome},
		"1738155900.000":                {},
		"1.7381559e+09":                 {},
		"1.7381559E12":                  {},
		"1738155900000":                 {},
		"1738155900000000":              {},
		"1738155900000000000":           {},
	} {
		if got, _ := read(t, o, "time;ip\n"+text+"\n"+text); !slices.Equal(got, []string{"13h5m0s", "13h5m0s"}) {
			t.Errorf("%s: got %v", text, got)
		}
	}
	if got, _ := read(t, traffic.Options{}, "ts\n1738108800.25\n1738108800500"); !slices.Equal(got, []string{"250ms", "500ms"}) {
		t.Errorf("got %v", got)
	}
}

func TestNamedColumns(t *testing.T) {
	for _, c := range []struct {
		columns, input, want string
	}{
		{"units.tokens=ContextTokens+GeneratedTokens", "TIMESTAMP,ContextTokens,GeneratedTokens\n2025-01-29 00:00:00.5,374,44", "500ms tokens:418"},
		{"time=day+at ip=client cost=n", "at,day,client,ip,n\n00:00:02,2025-01-29,192.0.2.1,10.0.0.1,3", `2s ip="192.0.2.1" cost=3`},
		{"cost=", "time,cost\n1738108800,0.002", "0s"},
		{"ip=request.client_ip user_agent=request.headers.user-agent",
			`{"ts": 1738108801.5, "request": {"client_ip": "192.0.2.1", "headers": {"User-Agent": ["curl/8"]}}, "user": null}`,
			`1.5s ip="192.0.2.1" user_agent="curl/8"`},
	} {
		if got, _ := read(t, columns(t, strings.Fields(c.columns)...), c.input); got[0] != c.want {
			t.Errorf("%s: got %s, want %s", c.columns, got[0], c.want)
		}
	}
	for _, text := range []string{"ip", "=ip", "time=", "units.=a", "ip=a+"} {
		if _, err := traffic.ParseColumn(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestColumnsThatAreNotThere(t *testing.T) {
	if _, s := read(t, traffic.Options{}, "time,ip\n1738108800,"); !slices.Equal(s.Missing, []string{"ip", "user_agent", "units.tokens"}) {
		t.Errorf("missing: %v", s.Missing)
	}
	for input, want := range map[string]string{
		"time,ip\n1738108800,a":              `ip: the header has no column "client"`,
		"time,client,Client\n1738108800,a,b": `ip: the header has two columns named "client"`,
	} {
		if _, _, err := each(columns(t, "ip=client"), traffic.File{Reader: strings.NewReader(input)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFieldWithAnAttributesNameWinsOverAFormat(t *testing.T) {
	const start = `{"time":"2025-01-29T00:00:01Z","remote_addr":"10.0.0.1","request":"POST /b HTTP/1.1","remote_user":"bob",`
	for fields, want := range map[string]string{
		`"ip":"203.0.113.7","method":"GET","path":"/a","user":"ada"}`:                                client + ada,
		`"attributes":{"ip":"203.0.113.7","method":"GET","path":"/a","user":"ada"}}`:                 client + ada,
		`"ip":"192.0.2.10","x_forwarded_for":"203.0.113.7","method":"GET","path":"/a","user":"ada"}`: client + ada,
		`"host":"API.example.com:80"}`: host + `ip="10.0.0.1" method="POST" path="/b" user="bob"`,
	} {
		for _, o := range []traffic.Options{{}, columns(t, "time=time")} {
			got, _ := readFor(t, everything, o, start+fields)
			if !slices.Equal(got, []string{"1s " + want}) {
				t.Errorf("%s\n got %s\nwant %s", fields, got, want)
			}
		}
	}
}
