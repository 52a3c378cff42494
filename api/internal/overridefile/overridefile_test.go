package overridefile_test

import (
	"compress/gzip"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/varco-limiter/varco/api/internal/overridefile"
	"github.com/varco-limiter/varco/bucket/sheet"
)

const clean = `api_key,rate,burst,expires,note,block
k1,50000/day,1500,2030-01-31,"Acme, Inc.",
007,5/s,,,,
k3,,,,,true
`

// read returns a file's rows as text.
func read(file string) (string, error) {
	var rows strings.Builder
	o := overridefile.Options{
		Per: [][]string{{"api_key", "ip"}}, Ignore: []string{"Owner"}, MaxBytes: 1 << 20,
		Clock: sheet.NewClock(nil, sheet.NoDateOrder), Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	err := overridefile.Read(strings.NewReader(file), o, func(r overridefile.Row) error {
		fmt.Fprintf(&rows, "%v %s %d %d %q %t\n", r.Attributes, r.Set.Rate, r.Set.GetBurst(), r.Set.ExpiresAt.GetSeconds(), r.Set.Note, r.Set.Block)
		return nil
	})
	return rows.String(), err
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const want = `[{api_key k1}] 50000/day 1500 1896048000 "Acme, Inc." false
[{api_key 007}] 5/s 0 0 "" false
[{api_key k3}]  0 0 "" true
`
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with(", ", ", ", ",", "\t", "\n", "\r\n"))
	header, _, _ := strings.Cut(clean, "\n")
	for name, file := range map[string]string{
		"clean":              clean,
		"a byte order mark":  "\ufeff" + with("\n", "\r\n"),
		"old line ends":      with("\n", "\r"),
		"Unicode text":       utf16,
		"German":             "sep=;\n" + with(", ", ", ", ",", ";", "50000", "50.000", "1500", "1.500,00", "2030-01-31", "31.01.2030"),
		"thousands":          with("50000/day", `"50,000/day"`, "1500", `"1,500"`),
		"spaces in numbers":  with("50000", "50\u00a0000", "1500", "1 500"),
		"headers in words":   with(header, " API Key ,Rate,BURST,Expires At,Note,Block"),
		"a title":            "Contracts, 2030\n\n" + clean,
		"empty rows":         with("\n", "\n,,,,,\n \n"),
		"empty columns":      with("\n", ",,\n"),
		"short rows":         with("5/s,,,,", "5/s"),
		"two files joined":   with("007", header+"\n007"),
		"numbered rows":      with("api_key", ",api_key", "k1", "0,k1", "007", "1,007", "k3", "2,k3"),
		"an ignored column":  with("api_key", "owner,api_key", "k1", "ada,k1", "007", "bob,007", "k3", ",k3"),
		"zeros kept as text": with("007", `="007"`),
		"a date in words":    with("2030-01-31", `"Jan 31, 2030"`),
		"a time with offset": with("2030-01-31", "2030-01-31 01:00:00+01:00"),
		"a length of time":   with("2030-01-31", "30d", "5/s,,,,", "5/s,,never,,FALSE", "true", "Yes"),
		"no newline at last": strings.TrimSpace(clean),
		"JSON Lines": `{"api_key": "k1", "rate": "50000/day", "burst": 1500.0, "expires_at": "2030-01-31T00:00:00Z", "note": "Acme, Inc."}

			{"attributes": {"api_key": "007"}, "rate": "5/s", "burst": null, "owner": {"name": "bob"}}
			{"api_key": "k3", "block": true}`,
	} {
		if got, err := read(file); got != want || err != nil {
			t.Errorf("%s: got\n%s%v", name, got, err)
		}
	}
}

func TestAFileInGzipIsBoundedByItsText(t *testing.T) {
	var file strings.Builder
	zipped := gzip.NewWriter(&file)
	fmt.Fprint(zipped, "api_key,rate,owner\n", strings.Repeat("k1,5/s,"+strings.Repeat("x", 2000)+"\n", 600))
	if err := zipped.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := read(file.String()); err == nil || !strings.Contains(err.Error(), "at most 1 MiB, once unzipped") {
		t.Errorf("%d bytes of gzip got %v", file.Len(), err)
	}
}

func TestAMistakeNamesItsLine(t *testing.T) {
	for file, want := range map[string]string{
		"":                                      "is empty",
		"\n,,\n":                                "is empty",
		"\nk1,5/s\n":                            "line 2: expected a header with api_key or ip, and any of rate,",
		"api_key,burst\nk1,5\nTotal,5":          `line 3: api_key: "Total" looks like a row of sums`,
		"api_key,burst\nmu\u0308ller,5":         "line 2: api_key: has an accent apart from its letter",
		"rate,note\n5/s,n":                      "line 1: the header has no column api_key or ip",
		"api_key,rate,expirez\n":                `line 1: unknown column "expirez"`,
		"api_key,rate,Rate\n":                   "line 1: rate is given twice",
		"api_key,rate,\nk1,5/s,7":               "line 2: a column without a name: has a value",
		"api_key,rate\nk1,1,500/s":              "line 2: has 3 cells, and the header has 2",
		"api_key,rate\nk1,1.500/s":              `line 2: rate: "1.500" may have thousands or decimals`,
		"api_key;burst\n\nk1;1,500":             `line 3: burst: "1,500" may have thousands or decimals`,
		"api_key,expires\nk1,01/02/2030":        "line 2: expires: say whether the day or the month is first",
		"api_key,expires\nk1,47514":             "line 2: expires: expected a date",
		"api_key,block\nk1,maybe":               "line 2: block: expected true or false",
		"api_key,rate\n1.23457E+11,5/s":         "line 2: api_key: 1.23457E+11 is what a spreadsheet leaves",
		"api_key,rate\nm\xfcller,5/s":           "line 2: is not UTF-8",
		"api_key,note\nk1,\"open\nk2,n":         "line 2: a quoted cell is not closed",
		"api_key,note\nk1,\"a\nb\"\nk2,n,extra": "line 4: has 3 cells",
		`{"api_key": "k1", "api_key": "k2"}`:    "line 1: api_key is given twice",
		`{"api_key": ["k1", "k2"]}`:             "line 1: api_key: expected a string",
		"{\"api_key\": \"k1\"}\n{\"api_key":     "line 2: not one JSON object",
		"{\"api_key\": \"m\xfcller\"}":          "line 1: is not UTF-8",
	} {
		if _, err := read(file); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestASpreadsheetsErrorIsNoValue(t *testing.T) {
	for _, failure := range []string{
		"#N/A", "#n/a", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!", "#GETTING_DATA",
		"#NV", "#BEZUG!", "#¡REF!", "#¿NOMBRE?", "#N/D", "#Н/Д", "#ЗНАЧ!", "#DEEL/0!", "#####", "Err:502",
	} {
		for _, file := range []string{"api_key,rate\n%s,5/s", "api_key,rate,note\nk1,5/s,%s", "\n" + `{"api_key": "%s"}`} {
			if _, err := read(fmt.Sprintf(file, failure)); err == nil || !strings.Contains(err.Error(), "is a spreadsheet's error") {
				t.Errorf("%s in %q: got %v", failure, file, err)
			}
		}
	}
	for cell, want := range map[string]string{"#general": "#general", "#FF0000": "#FF0000", "#42": "#42", `="#N/A"`: "#N/A"} {
		if got, err := read("api_key,rate,owner\n" + cell + ",5/s,#N/A"); err != nil || !strings.HasPrefix(got, "[{api_key "+want+"}]") {
			t.Errorf("%s: got %s%v", cell, got, err)
		}
	}
}

func TestThousandsThatMayBeTheNextCell(t *testing.T) {
	for file, ambiguous := range map[string]bool{
		"api_key,burst,note\nk1,1,000":     true,
		"api_key,max,note\nk1, 12,500 ":    true,
		"api_key,burst,owner\nk1,1,500":    true,
		"burst,api_key,note\n1,000,k1":     true,
		"api_key,burst,note\nk1,1,\"000\"": false,
		"api_key,burst,note\nk1,1000,500":  false,
		"api_key,burst,rate\nk1,20,100/s":  false,
		"api_key;burst;note\nk1;1;000":     false,
		"burst,api_key\n5,123":             false,
	} {
		_, err := read(file)
		if (err != nil) != ambiguous || ambiguous && !strings.Contains(err.Error(), "may be one number or two cells") {
			t.Errorf("%q: got %v", file, err)
		}
	}
}
