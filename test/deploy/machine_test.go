package deploy

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// tools are the only programs that a machine has. So a new command on the page fails the
// test, and does nothing to the real machine.
var tools = []string{"cat", "cp", "gzip", "install", "mkdir", "rm", "sed", "sha256sum", "tar"}

// login is the start of every shell. Its systemctl asks the test, and learns the node's port.
const login = `
set -euo pipefail
for profile in etc/profile.d/*.sh; do [[ ! -e $profile ]] || . "$profile"; done
systemctl() { echo "$*" >&3; read -r -u 4 VARCO_GRPC_PORT; }
scp() { local to=${!#}; cp "${@:1:$#-1}" "../${to/://}"; }
useradd() { echo "${!#}" > etc/passwd; }
chown() { [[ $2 == "$(< etc/passwd):" ]]; }
runuser() { [[ $2 == "$(< etc/passwd)" ]]; "${@:4}"; }
`

// site is machines that are each a directory, which stands for both its root and root's home.
type site struct {
	t     *testing.T
	dir   string
	nodes map[string]*node
}

func newSite(t *testing.T, machines []string) *site {
	s := &site{t: t, dir: t.TempDir(), nodes: map[string]*node{}}
	noError(t, os.Mkdir(s.path("tools"), 0o700))
	for _, tool := range tools {
		program, err := exec.LookPath(tool)
		proc.Need(t, tool, err)
		noError(t, os.Symlink(program, s.path("tools", tool)))
	}
	for _, machine := range machines {
		for _, dir := range []string{"etc/profile.d", "etc/systemd/system", "usr/local/bin", "var/backups", "var/lib"} {
			noError(t, os.MkdirAll(s.path(machine, dir), 0o700))
		}
	}
	return s
}

func (s *site) path(parts ...string) string { return filepath.Join(s.dir, filepath.Join(parts...)) }

// run runs commands on a machine, and returns their output.
func (s *site) run(machine, commands string) string {
	s.t.Helper()
	requests, asking, err := os.Pipe()
	noError(s.t, err)
	defer requests.Close()
	listening, answers, err := os.Pipe()
	noError(s.t, err)
	defer answers.Close()

	path := "PATH=" + s.path(machine, "usr/local/bin") + ":" + s.path("tools")
	cmd := command(s.path(machine), []string{path, "VARCO_GRPC_PORT=" + s.port(machine)}, "bash", "-c", login+confined(commands))
	cmd.ExtraFiles = []*os.File{asking, listening}
	shell := proc.Start(s.t, "a shell on "+machine, cmd)
	asking.Close()
	listening.Close()
	for request := bufio.NewScanner(requests); request.Scan(); {
		s.systemctl(machine, request.Text())
		fmt.Fprintln(answers, s.port(machine))
	}
	if code := shell.Wait(); code != 0 {
		s.t.Fatalf("on %s, this exited with %d:\n%s", machine, code, commands)
	}
	return shell.Log()
}

// port returns the gRPC port of a machine's node, or 0, which nothing answers on.
func (s *site) port(machine string) string {
	if s.nodes[machine] == nil {
		return "0"
	}
	_, port, _ := net.SplitHostPort(s.nodes[machine].grpc)
	return port
}

func (s *site) systemctl(machine, request string) {
	s.t.Helper()
	switch request {
	case "start varco", "enable --now varco":
		s.start(machine)
	case "stop varco":
		s.stop(machine)
	case "restart varco":
		s.stop(machine)
		s.start(machine)
	case "disable --now varco":
		// The page disables only a node that was drained, which the unit must not restart.
		if code := s.nodes[machine].Wait(); code != 0 || s.unit(machine, "Restart") != "on-failure" {
			s.t.Fatalf("%s exited with %d, and would be started again", machine, code)
		}
		delete(s.nodes, machine)
	default:
		s.t.Fatalf("this test has no systemctl %s", request)
	}
}

func (s *site) stop(machine string) {
	s.nodes[machine].Stop()
	delete(s.nodes, machine)
}

// start does what the installed unit says.
func (s *site) start(machine string) {
	s.t.Helper()
	if user := strings.TrimSpace(s.file(machine, "etc/passwd")); s.unit(machine, "User") != user {
		s.t.Fatalf("the unit does not run as %s", user)
	}
	noError(s.t, os.MkdirAll(s.path(machine, "var/lib", s.unit(machine, "StateDirectory")), 0o700))
	settings := s.file(machine, s.unit(machine, "EnvironmentFile"))
	var join []string
	for host := range strings.SplitSeq(s.setting(settings, "VARCO_JOIN"), ",") {
		if n := s.nodes[host]; n != nil {
			join = append(join, n.gossip)
		}
	}
	env := slices.Concat([]string{"VARCO_NAME=" + machine}, strings.Fields(settings), local, []string{"VARCO_JOIN=" + strings.Join(join, ",")})
	line := strings.Fields(s.unit(machine, "ExecStart"))
	s.nodes[machine] = serve(s.t, machine, command(s.path(machine), env, s.path(machine, line[0]), line[1:]...))
}

func (s *site) unit(machine, key string) string {
	return s.setting(s.file(machine, "etc/systemd/system/varco.service"), key)
}

func (s *site) file(machine, path string) string {
	text, err := os.ReadFile(s.path(machine, path))
	noError(s.t, err)
	return confined(string(text))
}

func (s *site) setting(text, key string) string {
	value := regexp.MustCompile(`(?m)^` + key + `=(.*)$`).FindStringSubmatch(text)
	if value == nil {
		s.t.Fatalf("%s is not set in:\n%s", key, text)
	}
	return value[1]
}
