package cluster

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestTheDemoHasSomethingToShow(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	dev := proc.Start(t, "varco dev", proc.Command(t, "dev", "--demo", "--http-port", "0", "--grpc-port", "0"))
	printed := dev.AwaitLog(`The console is at (\S+)\n.*--addr (\S+)'`)
	console, addr := printed[1], printed[2]
	if !strings.HasPrefix(dev.Log(), "Varco is ready") {
		t.Errorf("the welcome does not come first:\n%s", dev.Log())
	}

	for _, c := range []struct {
		what, pattern string
		command       []string
	}{
		{"usage", `acme +\S+ +[1-9]`, []string{"usage", "plan"}},
		{"money", `initech +\S+ +0\.\d*[1-9]\d* USD`, []string{"usage", "budget"}},
		{"denials", `The limit api denied`, []string{"why", "tenant=globex"}},
		{"fair shares", `(?s)SHARE.*tenant=umbrella`, []string{"bucket", "get", "provider", "tenant=initech"}},
		{"a queue", `Waiting: \d for provider \(up to`, []string{"top", "--once"}},
		{"a ban", `ip=198\.51\.100\.23`, []string{"ban", "list"}},
		{"two arms", `(?s)burst 20 +[1-9].*generous .*burst 30 +[1-9]`, []string{"arms", "api"}},
		{"an override", `200\.00/month`, []string{"override", "list"}},
		{"a grant", `payment-1042`, []string{"bucket", "get", "plan", "tenant=hooli"}},
		{"a second revision", `2 .*Try 15/s`, []string{"policy", "history"}},
		{"audit entries", `hooli: top-up`, []string{"audit"}},
	} {
		proc.Eventually(t, c.what, func() error {
			out, _ := proc.Run(t, append(c.command, "--addr", addr)...)
			if !regexp.MustCompile(c.pattern).MatchString(out) {
				return fmt.Errorf("varco %v printed:\n%s", c.command, out)
			}
			return nil
		})
	}
	wantText(t, consolePage(t, console), "globex")

	dev.Signal(syscall.SIGINT)
	if code := dev.Wait(); code != 0 {
		t.Errorf("on SIGINT it exited with %d", code)
	}
}

func TestTheDemoTakesNoOtherPolicy(t *testing.T) {
	out, code := proc.Run(t, "dev", "--demo", "--policy", "policy.yaml")
	if code != 1 {
		t.Errorf("it exited with %d, want 1", code)
	}
	wantText(t, out, "--demo has a policy of its own")
}

func consolePage(t *testing.T, url string) string {
	t.Helper()
	answer, err := http.Get(url)
	noError(t, err)
	defer answer.Body.Close()
	page, err := io.ReadAll(answer.Body)
	noError(t, err)
	if answer.StatusCode != http.StatusOK {
		t.Fatalf("%s answered %s:\n%s", url, answer.Status, page)
	}
	return string(page)
}
