package compose

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// service is a part of what Compose makes of one, with its anchors and defaults resolved.
type service struct {
	Environment map[string]string
	Ports       []struct {
		HostIP    string `json:"host_ip"`
		Published string
	}
	Volumes []struct{ Type, Source string }
}

// resolve has Compose check the repository's file with some profiles, which takes no engine.
func resolve(t *testing.T, profiles ...string) map[string]service {
	t.Helper()
	command := composeTool(t)
	for _, profile := range profiles {
		command = append(command, "--profile", profile)
	}
	command = append(command, "--file", "docker-compose.yml", "config", "--format", "json")

	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = proc.Root(t), &complaints
	out, err := cmd.Output()
	if err != nil || complaints.Len() > 0 {
		t.Fatalf("%s: %v\n%s", strings.Join(command, " "), err, &complaints)
	}
	var config struct{ Services map[string]service }
	noError(t, json.Unmarshal(out, &config))
	return config.Services
}

func TestComposeAcceptsEachProfile(t *testing.T) {
	for profile, want := range map[string]string{
		"":           "a b c keygen",
		"monitoring": "a b c grafana keygen prometheus",
		"regions":    "a b c keygen milano napoli roma",
		"*":          "a b c grafana keygen milano napoli prometheus roma",
	} {
		services := slices.Sorted(maps.Keys(resolve(t, strings.Fields(profile)...)))
		if got := strings.Join(services, " "); got != want {
			t.Errorf("the profile %q has the services %q, want %q", profile, got, want)
		}
	}
}

// These are the mistakes that Compose accepts, and that only starting the containers would show.
func TestTheServicesCouldStart(t *testing.T) {
	services := resolve(t, "*") // It may skip the test, so it comes before the build of a static binary.
	help := proc.Must(t, "serve", "--help")
	publisher := map[string]string{}
	for name, s := range services {
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s publishes port %s beyond this machine", name, port.Published)
			}
			if other := publisher[port.Published]; other != "" {
				t.Errorf("%s and %s both publish port %s", name, other, port.Published)
			}
			publisher[port.Published] = name
		}
		for _, volume := range s.Volumes {
			_, err := os.Stat(volume.Source)
			if volume.Type == "bind" && err != nil {
				t.Errorf("%s mounts what is not there: %v", name, err)
			}
		}
		for variable := range s.Environment {
			setting, ours := strings.CutPrefix(variable, "VARCO_")
			flag := "--" + strings.ReplaceAll(strings.ToLower(setting), "_", "-")
			if ours && !slices.Contains(strings.Fields(help), flag) {
				t.Errorf("%s sets %s, but serve has no %s", name, variable, flag)
			}
		}
	}
}
