package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/varco-limiter/varco/test/internal/proc"
)

func TestKubernetesTakesTheManifests(t *testing.T) {
	t.Parallel()
	k := startControlPlane(t)
	k.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
	noError(t, os.CopyFS(filepath.Join(k.dir, "deploy", "kubernetes"), os.DirFS(filepath.Join(proc.Root(t), "deploy", "kubernetes"))))
	k.write("policy.yaml", read(t, "deploy/compose/policy.yaml"))

	// A warning would be of a deprecated API, or of Pod Security. There is no container to exec in.
	page := regexp.MustCompile("(?s)# with kubectl\n(.*?)kubectl exec").FindStringSubmatch(read(t, "docs/operations.md"))[1]
	script := strings.ReplaceAll(page, "kubectl ", "kubectl --warnings-as-errors ")
	script = strings.ReplaceAll(script, " apply ", " apply --validate=strict ")
	must(t, k.command("bash", "-ec", `varco() { "$0" "$@"; }; `+script, proc.Binary(t)))

	t.Log("all three pods are admitted while none is ready, and each names what exists")
	k.await("varco-0 varco-1 varco-2", "get", "pods", "-o", "jsonpath={.items[*].metadata.name}")
	pod := k.kubectl("get", "pod", "varco-0", "-o", "yaml")
	wantText(t, field[string](t, pod, "spec.containers[0].image"), "registry.example.com/varco:")
	k.wantSettingsMounted(pod)

	t.Log("they find each other before callers find them")
	peerPorts, callerPorts := map[string]string{"peer": "7429", "gossip": "7430"}, map[string]string{"http": "8429", "grpc": "9429"}
	for i := range 3 {
		k.schedule(i)
		k.report(i, "False")
	}
	k.awaitEndpoints("varco-peers", peerPorts, "true true true")
	k.awaitEndpoints("varco", callerPorts, "false false false")
	for i := range 3 {
		k.report(i, "True")
	}
	k.awaitEndpoints("varco", callerPorts, "true true true")

	t.Log("a drain may take one pod, and not a second")
	k.await("3 1", "get", "poddisruptionbudget", "varco", "-o", "jsonpath={.status.currentHealthy} {.status.disruptionsAllowed}")
	k.report(2, "False")
	k.await("2 0", "get", "poddisruptionbudget", "varco", "-o", "jsonpath={.status.currentHealthy} {.status.disruptionsAllowed}")
}

// schedule puts a pod on a machine that is only a name. A Service leaves out a pod that has none.
func (k controlPlane) schedule(pod int) {
	k.t.Helper()
	k.write("machine.yaml", fmt.Sprintf(`
apiVersion: v1
kind: Node
metadata: {name: machine-%[1]d}
---
apiVersion: v1
kind: Binding
metadata: {name: varco-%[1]d}
target: {name: machine-%[1]d}
`, pod))
	k.kubectl("create", "-f", "machine.yaml")
}

// report says of a pod what its machine would. Nothing is sent to the address.
func (k controlPlane) report(pod int, ready string) {
	k.t.Helper()
	status := fmt.Sprintf(`{"status": {"phase": "Running", "podIP": "192.0.2.%d", "conditions": [{"type": "Ready", "status": %q}]}}`, 10+pod, ready)
	k.kubectl("patch", "pod", fmt.Sprint("varco-", pod), "--subresource=status", "--patch", status)
}

// awaitEndpoints waits until a Service leads to these ports of the pods, and calls each pod ready or not.
func (k controlPlane) awaitEndpoints(service string, ports map[string]string, ready string) {
	k.t.Helper()
	template, want := "{{range .items}}{{range .endpoints}}{{.conditions.ready}} {{end}}{{end}}", ready
	for name, number := range ports {
		template += fmt.Sprintf("{{range .items}}{{range .ports}}{{if eq .name %q}}{{.port}} {{end}}{{end}}{{end}}", name)
		want += " " + number
	}
	k.await(want, "get", "endpointslices", "-l", "kubernetes.io/service-name="+service, "-o", "go-template="+template)
}

// wantSettingsMounted requires that a pod's settings name files of its Secret and its ConfigMap. The
// API server would take a pod that can never start.
func (k controlPlane) wantSettingsMounted(pod string) {
	k.t.Helper()
	type volume struct {
		Name   string
		Secret struct {
			Name string `yaml:"secretName"`
		}
		ConfigMap struct{ Name string } `yaml:"configMap"`
	}
	sources := map[string]string{}
	for _, v := range field[[]volume](k.t, pod, "spec.volumes") {
		if v.Secret.Name != "" {
			sources[v.Name] = "secret/" + v.Secret.Name
		} else if v.ConfigMap.Name != "" {
			sources[v.Name] = "configmap/" + v.ConfigMap.Name
		}
	}
	c, files := field[container](k.t, pod, "spec.containers[0]"), map[string]bool{}
	for _, mount := range c.VolumeMounts {
		if source := sources[mount.Name]; source != "" {
			for key := range field[map[string]string](k.t, k.kubectl("get", source, "-o", "yaml"), "data") {
				files[mount.MountPath+"/"+key] = true
			}
		}
	}
	for _, v := range c.Env {
		if (strings.HasSuffix(v.Name, "_FILE") || v.Name == "VARCO_POLICY") && !files[v.Value] {
			k.t.Errorf("%s is %s, and the pod has only %v", v.Name, v.Value, files)
		}
	}
}
