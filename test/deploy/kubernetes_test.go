package deploy

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// manifests has each object's text, by kind and name.
type manifests map[string]string

func readManifests(t *testing.T) manifests {
	all := manifests{}
	for text := range strings.SplitSeq(read(t, "deploy/kubernetes/varco.yaml"), "\n---\n") {
		all[field[string](t, text, "kind")+"/"+field[string](t, text, "metadata.name")] = text
	}
	return all
}

func field[T any](t *testing.T, object, at string) (value T) {
	t.Helper()
	path, err := yaml.PathString("$." + at)
	noError(t, err)
	if err := path.Read(strings.NewReader(object), &value); err != nil {
		t.Fatalf("%s: %v", at, err)
	}
	return value
}

func TestPodsCanMeetBeforeTheyAreReady(t *testing.T) {
	t.Parallel()
	all := readManifests(t)
	set := all["StatefulSet/varco"]
	peers := all["Service/"+field[string](t, set, "spec.serviceName")]
	labels := fmt.Sprint(field[map[string]string](t, set, "spec.template.metadata.labels"))
	for _, c := range []struct{ object, at, want string }{
		{set, "spec.podManagementPolicy", "Parallel"},
		{set, "spec.selector.matchLabels", labels},
		{peers, "spec.clusterIP", "None"},
		{peers, "spec.publishNotReadyAddresses", "true"},
		{peers, "spec.selector", labels},
		{all["Service/varco"], "spec.selector", labels},
		{all["PodDisruptionBudget/varco"], "spec.maxUnavailable", "1"},
		{all["PodDisruptionBudget/varco"], "spec.selector.matchLabels", labels},
	} {
		if got := fmt.Sprint(field[any](t, c.object, c.at)); got != c.want {
			t.Errorf("%s is %s, want %s", c.at, got, c.want)
		}
	}
}

type probe struct {
	HTTPGet struct{ Path string } `yaml:"httpGet"`
}

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef struct {
				FieldPath string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	VolumeMounts []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	StartupProbe   probe `yaml:"startupProbe"`
	ReadinessProbe probe `yaml:"readinessProbe"`
	LivenessProbe  probe `yaml:"livenessProbe"`
}

// The pods are processes on 127.0.0.1, each in a directory that has the volumes.
func TestThePodsSettingsFormARegion(t *testing.T) {
	proc.Long(t)
	t.Parallel()
	set, varco := readManifests(t)["StatefulSet/varco"], proc.Binary(t)
	c := field[container](t, set, "spec.template.spec.containers[0]")
	volumes := map[string]map[string]string{
		"secrets": {"secret": proc.Must(t, "keygen"), "admin-token": proc.Must(t, "keygen")},
		"policy":  {"policy.yaml": read(t, "deploy/compose/policy.yaml")},
	}
	flags := proc.Must(t, "serve", "--help")

	var join, dirs, env []string
	var pods []*node
	for i := range field[int](t, set, "spec.replicas") {
		dir, name := t.TempDir(), fmt.Sprint("varco-", i)
		for _, mount := range c.VolumeMounts {
			noError(t, os.MkdirAll(filepath.Join(dir, mount.MountPath), 0o700))
			for file, text := range volumes[mount.Name] {
				proc.WriteFile(t, filepath.Join(dir, mount.MountPath, file), text)
			}
		}
		known := map[string]string{"metadata.name": name, "status.podIP": "127.0.0.1", field[string](t, set, "spec.serviceName"): strings.Join(join, ",")}
		env = nil
		for _, v := range c.Env {
			wantText(t, flags, "--"+strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(v.Name, "VARCO_")), "_", "-")+" ")
			value, ok := known[v.Value+v.ValueFrom.FieldRef.FieldPath]
			if !ok && v.Name == "VARCO_JOIN" {
				t.Fatalf("the pods join %s, which is not their headless Service", v.Value)
			} else if !ok {
				value = confined(v.Value)
			}
			env = append(env, v.Name+"="+value)
		}
		pod := serve(t, name, command(dir, slices.Concat(env, local), varco, c.Args...))
		pods, dirs, join = append(pods, pod), append(dirs, dir), append(join, pod.gossip)
	}

	wantText(t, must(t, command(dirs[0], env, varco, "wait", "--addr", pods[0].grpc)), "3 members")
	addr := pods[0].AwaitLog(`msg=listening .*http=(\S+)`)[1]
	for _, p := range []probe{c.StartupProbe, c.ReadinessProbe, c.LivenessProbe} {
		answer, err := http.Get("http://" + addr + p.HTTPGet.Path)
		noError(t, err)
		if answer.Body.Close(); answer.StatusCode != http.StatusOK {
			t.Errorf("%s answers %s", p.HTTPGet.Path, answer.Status)
		}
	}
}
