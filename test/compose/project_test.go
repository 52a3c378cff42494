package compose

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/test/internal/proc"
)

const commandTimeout = 3 * time.Minute

// project is the repository's Compose file, under a name of its own and on free ports.
type project struct {
	t         *testing.T
	name, dir string
	tool      []string
}

// overrides keep a busy machine from looking like an outage, and the name of a container
// that is down from being asked of any outside resolver.
const overrides = `
x-test: &test
  environment: {VARCO_PEER_TIMEOUT: 1s}
  dns: 127.0.0.1
services: {a: *test, b: *test, c: *test, milano: *test, roma: *test, napoli: *test}
`

// hostStage stands in for the stage that compiles, whose image would have to be pulled.
const hostStage = `FROM scratch AS build
LABEL varco.test=%s
COPY host /
`

// composeTool returns the command of Compose 2 or later, as Docker's plugin or by itself.
func composeTool(t *testing.T) []string {
	t.Helper()
	for _, tool := range [][]string{{"docker", "compose"}, {"docker-compose"}} {
		version, err := exec.Command(tool[0], slices.Concat(tool[1:], []string{"version", "--short"})...).Output()
		if err == nil && !bytes.HasPrefix(version, []byte("1.")) {
			return tool
		}
	}
	proc.Need(t, "Docker Compose 2 or later", errors.New("neither `docker compose` nor `docker-compose` is one"))
	return nil
}

// newProject gives every Compose command these flags.
func newProject(t *testing.T, flags ...string) *project {
	t.Helper()
	p := &project{t: t, name: "varcotest" + strings.ToLower(rand.Text()[:8]), dir: t.TempDir(), tool: composeTool(t)}
	p.tool = append(p.tool, flags...)

	read := func(path ...string) string {
		content, err := os.ReadFile(filepath.Join(path...))
		noError(t, err)
		return string(content)
	}
	root := proc.Root(t)
	dockerfile := read(root, "Dockerfile")
	p.write("Dockerfile", fmt.Sprintf(hostStage, p.name)+dockerfile[strings.LastIndex(dockerfile, "\nFROM "):])
	p.write("host/out/varco", read(proc.Binary(t)))
	p.write("host/etc/ssl/certs/ca-certificates.crt", "")
	noError(t, os.Mkdir(filepath.Join(p.dir, "host/out/empty"), 0o755))
	p.write("docker-compose.yml", regexp.MustCompile(`(127\.0\.0\.1):\d+:`).ReplaceAllString(read(root, "docker-compose.yml"), "$1::"))
	p.write("overrides.yml", overrides)
	for _, policy := range []string{"deploy/compose/policy.yaml", "deploy/compose/regions.yaml"} {
		p.write(policy, read(root, policy))
	}

	t.Cleanup(func() {
		if t.Failed() || testing.Verbose() {
			logs, _ := p.try("", p.composeCommand("logs", "--no-color", "--tail", "60")...)
			t.Log(logs)
		}
		p.compose("down", "--volumes", "--rmi", "local", "--timeout", "0")
		p.run("docker", "image", "prune", "--force", "--filter", "label=varco.test="+p.name)
	})
	return p
}

func (p *project) write(name, content string) {
	p.t.Helper()
	path := filepath.Join(p.dir, name)
	noError(p.t, os.MkdirAll(filepath.Dir(path), 0o755))
	noError(p.t, os.WriteFile(path, []byte(content), 0o755))
}

func (p *project) try(input string, command ...string) (string, error) {
	// Cleanups call this after the test's own context has ended.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.t.Context()), commandTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = p.dir, strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(command, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (p *project) run(command ...string) string {
	p.t.Helper()
	out, err := p.try("", command...)
	noError(p.t, err)
	return out
}

func (p *project) composeCommand(args ...string) []string {
	return slices.Concat(p.tool, []string{"--project-name", p.name, "--file", "docker-compose.yml", "--file", "overrides.yml"}, args)
}

func (p *project) compose(args ...string) string {
	p.t.Helper()
	return p.run(p.composeCommand(args...)...)
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
