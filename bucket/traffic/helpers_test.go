package traffic_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
	"github.com/varco-limiter/varco/bucket/traffic"
)

var midnight = time.Date(2025, time.January, 29, 0, 0, 0, 0, time.UTC)

func hit(ip string, second int, path string) string {
	stamp := midnight.Add(time.Duration(second) * time.Second).Format("02/Jan/2006:15:04:05 -0700")
	return fmt.Sprintf("%s - - [%s] \"GET %s HTTP/1.1\" 200 5\n", ip, stamp, path)
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text)) // a buffer cannot fail
	w.Close()
	return packed.String()
}

var testPolicy = func() *policy.Policy {
	p, err := policy.Parse([]byte("limits: [{name: a, per: ip|user_agent, rate: 9/s, caller_rate: true}, {name: b, rate: 9/s, unit: tokens}]"))
	if err != nil {
		panic(err)
	}
	return p
}()

// each describes the requests that testPolicy accepts, with their time from midnight.
func each(o traffic.Options, files ...traffic.File) (requests []string, _ *traffic.Stats, _ error) {
	o.For = []*policy.Policy{testPolicy}
	stats, err := traffic.NewReader(o, files...).Each(func(r *traffic.Request) error {
		_, err := testPolicy.Match(&r.Check, nil)
		if err == nil {
			requests = append(requests, strings.Join(append([]string{r.Time.Sub(midnight).String()}, describe(&r.Check)...), " "))
		}
		return err
	})
	return requests, stats, err
}

func read(t *testing.T, o traffic.Options, input string) ([]string, *traffic.Stats) {
	t.Helper()
	requests, stats, err := each(o, traffic.File{Reader: strings.NewReader(input)})
	if err != nil {
		t.Fatalf("%.200q: %v", input, err)
	}
	return requests, stats
}

func columns(t testing.TB, texts ...string) (o traffic.Options) {
	t.Helper()
	for _, text := range texts {
		c, err := traffic.ParseColumn(text)
		if err != nil {
			t.Fatal(err)
		}
		o.Columns = append(o.Columns, c)
	}
	return o
}

func describe(c *bucket.Check) (words []string) {
	for _, a := range c.Attributes {
		words = append(words, fmt.Sprintf("%s=%q", a.Name, a.Value))
	}
	if c.Cost != 1 {
		words = append(words, fmt.Sprint("cost=", c.Cost))
	}
	for _, u := range c.Units {
		words = append(words, fmt.Sprint(u.Unit, ":", u.Units))
	}
	for _, r := range c.Rates {
		words = append(words, fmt.Sprint(r.Limit, "@", r.Rate))
	}
	return words
}
