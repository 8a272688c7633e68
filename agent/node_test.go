package agent

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"okenode/agent/config"
	"okenode/agent/kube"
	"okenode/agent/report"
	"okenode/agent/service"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	controlplane "okenode/test/cluster"
	"okenode/test/fakehost"
)

const (
	credentialPath = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	kubeletUnit    = "kubelet.service"
)

var (
	api   *controlplane.Cluster
	nodes int
)

func TestMain(m *testing.M) {
	if err := runWithCluster(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithCluster(m *testing.M) error {
	dir, err := os.MkdirTemp("", "okenode-agent")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if api, err = controlplane.Start(context.Background(), dir, controlplane.Options{}); err != nil {
		return err
	}
	defer api.Close()
	if err := api.Apply(context.Background(), "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}"); err != nil {
		return err
	}
	kube.Quiet()
	m.Run()
	return nil
}

// node is a stand-in machine with a Node in a real cluster.
type node struct {
	*fakehost.Host
	t    *testing.T
	name string
	cfg  *config.Config
}

// drainedNode runs 1.33.4, with one container for what a drain leaves.
func drainedNode(t *testing.T) *node {
	nodes++
	n := &node{t: t, name: fmt.Sprint("10.0.2.", nodes), cfg: &config.Config{}, Host: fakehost.New(t, map[string]string{
		config.DefaultPath: "cluster: {kubernetesVersion: 1.33.4}\n", cluster.KubeletConfig: "{}", "/etc/kubernetes/ca.crt": string(api.CA),
		"/etc/kubernetes/kubelet.conf": fmt.Sprintf("clusters: [{cluster: {server: %q, certificate-authority: ca.crt}}]\n"+
			"users: [{user: {client-certificate: %s, client-key: %[2]s}}]\n", api.URL, credentialPath),
		"/proc/self/mountinfo": "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n", "/proc/7/comm": "conmon\n",
	})}
	n.certify(time.Hour)
	n.install("1.33.4", "installed")
	for _, name := range []string{service.Unit, kubeletUnit, "crio.service", oke.PodSlice} {
		n.Units[name] = host.Unit{Loaded: true, Enabled: name != oke.PodSlice, State: "active"}
	}
	n.On("systemctl stop "+oke.PodSlice, func([]string) (string, error) { n.Remove("/proc/7"); return "", nil })
	for _, verb := range []string{"enable", "disable"} {
		n.OnChange("systemctl "+verb, func(argv []string) (string, error) {
			for _, name := range argv[2:] {
				n.SetUnit(name, func(u *host.Unit) { u.Enabled = verb == "enable" })
			}
			return "", nil
		})
	}
	n.must(api.Apply(t.Context(), fmt.Sprintf("---\n{apiVersion: v1, kind: Node, metadata: {name: %q, annotations: {okenode.io/phase: Ready}}, "+
		"spec: {unschedulable: true}, status: {nodeInfo: {kubeletVersion: v1.33.4}}}", n.name)))
	return n
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Error(err) // not Fatal: replies run on the runner's goroutines
	}
}

func (n *node) certify(lifetime time.Duration) {
	pem, err := api.NodeCredential(n.name, lifetime)
	n.must(err)
	n.WriteFile(credentialPath, string(pem))
}

func (n *node) install(version, state string) {
	const status = "/var/lib/dpkg/status"
	n.WriteFile(status, fmt.Sprintf("%s\n\nPackage: oci-oke-node-all-%s\nStatus: install ok %s\n", n.Text(status), version, state))
}

func (n *node) kubectl(args ...string) {
	_, err := api.Kubectl(n.t.Context(), args...)
	n.must(err)
}

func (n *node) asItIs()         {}
func (n *node) uncordon()       { n.kubectl("uncordon", n.name) }
func (n *node) deleteNode()     { n.kubectl("delete", "node", n.name) }
func (n *node) expire()         { n.certify(-time.Hour) }
func (n *node) loseCredential() { n.Remove(credentialPath) }
func (n *node) stopKubelet()    { n.SetUnit(kubeletUnit, func(u *host.Unit) { u.State = "inactive" }) }

func (n *node) addPod() {
	n.must(api.Apply(n.t.Context(), fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: train-%s}, spec: {nodeName: %[1]q, containers: [{name: c, image: i}]}}", n.name)))
}

func (n *node) live(unit string) bool { return n.Units[unit].Live() }

func (n *node) run(runner *step.Runner) report.Report {
	return report.New(n.Pass(runner.Graph.Steps()...), nil)
}

// refuses checks that a run ends blocked, with nothing changed.
func (n *node) refuses(runner *step.Runner, want string) {
	n.t.Helper()
	n.Unchanged("a refused run", func() {
		if r := n.run(runner); !r.Bad() || !strings.Contains(report.Describe(r.Steps[0]), want) {
			n.t.Errorf("got %+v, want %q", r.Steps[0].Finding, want)
		}
	})
}
