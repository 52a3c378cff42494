package cluster

import (
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestDev(t *testing.T) {
	t.Parallel()
	temp := t.TempDir()
	cmd := proc.Command(t, "dev", "--http-port", "0", "--grpc-port", "0")
	cmd.Env = append(cmd.Env, "TMPDIR="+temp)
	dev := proc.Start(t, "varco dev", cmd)
	curl := dev.AwaitLog(`(?s)(curl [^\n]+)\n.*Ctrl-C`)[1]

	var admins []varcov1.AdminClient
	rows := regexp.MustCompile(`(?m)^  [abc] +127\.0\.0\.1:\d+ +(127\.0\.0\.1:\d+)$`).FindAllStringSubmatch(dev.Log(), -1)
	if len(rows) != 3 {
		t.Fatalf("it lists %d nodes on 127.0.0.1, want 3", len(rows))
	}
	for _, row := range rows {
		admins = append(admins, varcov1.NewAdminClient(proc.Dial(t, row[1])))
	}
	proc.Eventually(t, "the region to settle", func() error { return proc.Settled(admins...) })

	t.Run("the printed curl is denied the sixth time, on every node", func(t *testing.T) {
		_, err := exec.LookPath("curl")
		proc.Need(t, "curl", err)
		for try := 1; try <= 6; try++ {
			shell := exec.Command("sh", "-c", curl)
			shell.Env = append(os.Environ(), "no_proxy=127.0.0.1")
			answer, err := shell.Output()
			if noError(t, err); try < 6 {
				wantText(t, string(answer), "200 OK", `"login"`)
			} else {
				wantText(t, string(answer), "429 Too Many Requests", "Retry-After: ", "Too many sign-in attempts.")
			}
		}
		for _, row := range rows {
			if out, code := proc.Run(t, "check", "ip=203.0.113.7", "method=POST", "path=/login", "--addr", row[1]); code != 1 {
				t.Errorf("a check on %s exited with %d, want 1: %s", row[1], code, out)
			}
		}
	})

	files := func() int {
		entries, err := os.ReadDir(temp)
		noError(t, err)
		return len(entries)
	}
	if files() == 0 {
		t.Error("its data is not in the temporary directory")
	}
	dev.Signal(syscall.SIGINT)
	if code := dev.Wait(); code != 0 || files() != 0 {
		t.Errorf("on SIGINT it exited with %d and left %d files", code, files())
	}
}
