package server_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

const restorePath = "/v1/admin/snapshot/restore"

func TestASnapshotTravelsOverHTTP(t *testing.T) {
	a := start(t)
	const check = `{"attributes": {"tenant": "acme"}}`
	a.post("/v1/check", check, 200)
	// The largest policy makes both its own request and the snapshot longer than other routes take.
	large := testPolicy + "# " + strings.Repeat("x", 1<<20-len(testPolicy)-2)
	a.post("/v1/admin/policy/apply", `{"source": `+strconv.Quote(large)+`}`, 200, `"changed":true`)
	a.post("/v1/admin/policy/apply", strings.Repeat(" ", 4<<20+1), 413, "at most 4194304 bytes")
	a.post("/v1/admin/override/list", strings.Repeat(" ", 1<<20+1), 413, "at most 1048576 bytes")
	a.post("/v1/admin/snapshot/save", `{"stale": true}`, 400, `"field":"stale"`)
	file := a.post("/v1/admin/snapshot/save", "", 200, "Content-Type: application/octet-stream")
	if len(file) <= 1<<20 {
		t.Fatalf("the snapshot has only %d bytes", len(file))
	}

	a.post("/v1/admin/bucket/reset", `{"limit": "plan", "attributes": {"tenant": "acme"}}`, 200)
	a.post("/v1/check", `{"attributes": {"tenant": "other"}}`, 200)
	a.post(restorePath, file, 409, "is in use")
	a.post(restorePath+"?forse=true", file, 400, `"field":"forse"`)
	a.post(restorePath+"?force=true", file[:len(file)-1], 400, "cut short")
	a.post(restorePath+"?force=true", "", 400, `"field":"snapshot"`)
	a.do("POST /v1/admin//snapshot/restore", "", http.Header{"Varco-Postponed-Length": {"9"}}, 400, `"field":"path"`)
	a.post("/v1/limits", check, 200, `{"allowed":true`)
	a.do("POST "+restorePath+"?force=true", file, http.Header{"Expect": {"100-continue"}}, 200, `{"region":"test","policy_revision":`)
	a.post("/v1/limits", check, 200, `{"allowed":false`)

	inChunks := must(http.NewRequest(http.MethodPost, "http://"+a.ports.HTTP()+restorePath+"?force=true", io.MultiReader(strings.NewReader(file))))
	if got := a.statusOf(inChunks); got != http.StatusOK {
		t.Errorf("a file in chunks got %d", got)
	}
}

func TestAnUploadNeedsItsTokenToTheEnd(t *testing.T) {
	a := start(t)
	file := a.post("/v1/admin/snapshot/save", "", 200)
	a.SetAdminTokens([]string{adminToken})
	a.post(restorePath, file, 401)

	c := must(net.Dial("tcp", a.ports.HTTP()))
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	answers := bufio.NewReader(c)
	expect := func(want int) {
		t.Helper()
		response, err := http.ReadResponse(answers, nil)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != want {
			t.Fatalf("got %s, want %d", response.Status, want)
		}
	}
	must(fmt.Fprintf(c, "POST %s?force=true HTTP/1.1\r\nHost: a\r\nVarco-Token: %s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", restorePath, adminToken, len(file)))
	expect(http.StatusContinue)
	a.SetAdminTokens([]string{"next"})
	must(io.WriteString(c, file[:10]))
	expect(http.StatusUnauthorized)
}
