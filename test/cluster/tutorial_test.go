package cluster

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

var (
	// A step of the tutorial is a fenced block, or a link into the console.
	tutorialStep = regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$|<(http://[^>]+)>")
	// A block that starts with a file's name is saved, and not run.
	fileName = regexp.MustCompile(`^(?:#|//) (\w+\.\w+)`)
	// These commands only read, so they are repeated until they print what the page shows.
	onlyReads = regexp.MustCompile(`^varco (bucket get|usage|why) .*\n$`)
	// The page leaves text out with "…", and its dates are those of one day.
	elision = regexp.MustCompile(`…\n?|\d{4}-\d\d-\d\d`)
)

// TestTheTutorial follows docs/tutorial.md on free ports. Each output that the page shows must come.
func TestTheTutorial(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	_, err := exec.LookPath("curl")
	proc.Need(t, "curl", err)
	page, err := os.ReadFile(filepath.Join(proc.Root(t), "docs", "tutorial.md"))
	noError(t, err)

	ports := onFreePorts(t, "8429", "8430", "8431", "9429", "9430", "9431", "7430", "7431", "7432", "8080")
	terminal := newTerminal(t, "VARCO_ADDR="+ports.Replace("127.0.0.1:9429"))
	var commands, output, pages string
	for _, step := range tutorialStep.FindAllStringSubmatch(ports.Replace(string(page)), -1) {
		language, text, link := step[1], step[2], step[3]
		switch file := fileName.FindStringSubmatch(text); {
		case link != "":
			pages += consolePage(t, link)
		case file != nil:
			proc.WriteFile(t, filepath.Join(terminal.dir, file[1]), text)
		case strings.HasPrefix(text, "go build -o tour/varco "):
			// The terminal has this tree's binary, and a directory of its own.
		case language == "sh":
			commands = text
			output, err = terminal.run(commands)
			if !onlyReads.MatchString(commands) {
				noError(t, err)
			}
		case onlyReads.MatchString(commands):
			proc.Eventually(t, commands, func() error {
				output, err := terminal.run(commands)
				if err != nil {
					return err
				}
				return shows(output, text)
			})
		default:
			noError(t, shows(output, text))
		}
	}
	wantText(t, pages, `aria-label="Usage of plan by day"`, "payment-1")
}

func shows(output, want string) error {
	rest := output
	for _, part := range elision.Split(strings.TrimSpace(want), -1) {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			return fmt.Errorf("the page shows:\n%s\nbut the commands printed:\n%s", want, output)
		}
	}
	return nil
}

func onFreePorts(t *testing.T, ports ...string) *strings.Replacer {
	var pairs []string
	for i, addr := range proc.FreeAddresses(t, len(ports)) {
		_, free, err := net.SplitHostPort(addr)
		noError(t, err)
		pairs = append(pairs, ports[i], free)
	}
	return strings.NewReplacer(pairs...)
}

// A terminal runs commands in one directory, as if that were inside the clone.
type terminal struct {
	t   *testing.T
	dir string
	env []string
}

func newTerminal(t *testing.T, env ...string) *terminal {
	dir, bin := t.TempDir(), t.TempDir()
	noError(t, os.Symlink(proc.Binary(t), filepath.Join(bin, "varco")))
	env = append(env, "PATH="+bin+":"+os.Getenv("PATH"), "no_proxy=127.0.0.1")
	term := &terminal{t: t, dir: dir, env: env}
	_, err := term.run(fmt.Sprintf("go work init %q", proc.Root(t)))
	noError(t, err)
	return term
}

// run returns what the commands printed. Whatever they leave running is killed when the test ends.
func (term *terminal) run(commands string) (string, error) {
	shell := proc.CommandOf("sh", "-ec", commands)
	shell.Dir = term.dir
	shell.Env = append(shell.Env, term.env...)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := shell.CombinedOutput()
	if shell.Process != nil && syscall.Kill(-shell.Process.Pid, 0) == nil {
		term.t.Cleanup(func() { _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) })
	}
	if err != nil {
		return "", fmt.Errorf("%s%w:\n%s", commands, err, output)
	}
	return string(output), nil
}
