package deploy

import (
	"crypto/rand"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/test/internal/proc"
)

// A controlPlane is Kubernetes with no machines: its controllers make pods, and nothing runs them.
type controlPlane struct {
	t   *testing.T
	dir string
}

const kubeconfig = `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: tls.crt}}]
users: [{name: test, user: {token: %s}}]
`

func startControlPlane(t *testing.T) controlPlane {
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kubectl"} {
		_, err := exec.LookPath(program)
		proc.Need(t, program, err)
	}
	k := controlPlane{t, t.TempDir()}
	certificate, key := proc.Certificate(t)
	k.write("tls.crt", certificate)
	k.write("tls.key", key)
	k.startAPIServer(k.startEtcd())
	proc.Start(t, "kube-controller-manager", k.command("kube-controller-manager",
		"--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false",
		"--controllers=serviceaccount,statefulset,endpointslice,disruption"))
	// No pod is admitted before it.
	k.await("default", "get", "serviceaccounts", "-o", "jsonpath={.items[*].metadata.name}")
	return k
}

func (k controlPlane) startEtcd() (url string) {
	for {
		addrs := proc.FreeAddresses(k.t, 2)
		url, peer := "http://"+addrs[0], "http://"+addrs[1]
		etcd := proc.Start(k.t, "etcd", k.command("etcd", "--data-dir="+k.t.TempDir(), "--unsafe-no-fsync",
			"--listen-client-urls="+url, "--advertise-client-urls="+url,
			"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer))
		started := etcd.Started("ready to serve client requests")
		if started {
			return url
		}
	}
}

func (k controlPlane) startAPIServer(etcd string) {
	token := rand.Text()
	k.write("tokens.csv", token+",test,test,system:masters\n")
	for started := false; !started; {
		addr := proc.FreeAddresses(k.t, 1)[0]
		host, port, _ := net.SplitHostPort(addr)
		k.write("kubeconfig", fmt.Sprintf(kubeconfig, addr, token))
		started = proc.Start(k.t, "kube-apiserver", k.command("kube-apiserver", "--etcd-servers="+etcd,
			"--bind-address="+host, "--secure-port="+port, "--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key",
			// It may advertise loopback only if it keeps no endpoints for itself.
			"--advertise-address="+host, "--endpoint-reconciler-type=none",
			"--token-auth-file=tokens.csv", "--anonymous-auth=false", "--service-cluster-ip-range=198.51.100.0/24",
			"--service-account-issuer=test", "--service-account-key-file=tls.crt", "--service-account-signing-key-file=tls.key",
		)).Started("Serving securely")
	}
	k.await("ok", "get", "--raw=/readyz")
}

func (k controlPlane) write(name, text string) { proc.WriteFile(k.t, filepath.Join(k.dir, name), text) }

// command cannot reach the user's own clusters.
func (k controlPlane) command(program string, args ...string) *exec.Cmd {
	return command(k.dir, []string{"KUBECONFIG=" + filepath.Join(k.dir, "kubeconfig"), "HOME=" + k.dir}, program, args...)
}

// kubectl has to succeed, with no warning.
func (k controlPlane) kubectl(args ...string) string {
	k.t.Helper()
	return must(k.t, k.command("kubectl", append([]string{"--warnings-as-errors"}, args...)...))
}

// await waits until kubectl prints these words.
func (k controlPlane) await(want string, args ...string) {
	k.t.Helper()
	proc.Eventually(k.t, fmt.Sprintf("%q from kubectl %s", want, strings.Join(args, " ")), func() error {
		output, _ := k.command("kubectl", args...).CombinedOutput() // It prints its error.
		if got := strings.Join(strings.Fields(string(output)), " "); got != want {
			time.Sleep(250 * time.Millisecond) // Each kubectl takes processor time from the servers.
			return fmt.Errorf("it prints %q", got)
		}
		return nil
	})
}
