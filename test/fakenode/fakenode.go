// Package fakenode is a stand-in machine whose Node is in a real API server.
package fakenode

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"okenode/agent/config"
	"okenode/agent/kube"
	"okenode/agent/oneshot"
	"okenode/agent/report"
	"okenode/agent/service"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	controlplane "okenode/test/cluster"
	"okenode/test/fakehost"
)

// The stand-in's kubelet.
const (
	CredentialPath = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	KubeletUnit    = "kubelet.service"
)

var (
	// API is the control plane, once Drained has been called.
	API    *controlplane.Cluster
	nodes  int
	shared controlplane.Shared
)

// Main runs a package's tests. Those that need an API server share one.
func Main(m *testing.M) {
	kube.Quiet()
	defer shared.Close()
	m.Run()
}

// Node is a stand-in machine with a Node in a real cluster.
type Node struct {
	*fakehost.Host
	T      *testing.T
	Name   string
	Config *config.Config
}

// Drained runs 1.33.4, with one container for what a drain leaves.
func Drained(t *testing.T) *Node {
	API = shared.Get(t)
	nodes++
	n := &Node{T: t, Name: fmt.Sprint("10.0.2.", nodes), Config: &config.Config{}, Host: fakehost.New(t, map[string]string{
		config.DefaultPath: "cluster: {kubernetesVersion: 1.33.4}\n", cluster.KubeletConfig: "{}", "/etc/kubernetes/ca.crt": string(API.CA),
		"/etc/kubernetes/kubelet.conf": fmt.Sprintf("clusters: [{cluster: {server: %q, certificate-authority: ca.crt}}]\n"+
			"users: [{user: {client-certificate: %s, client-key: %[2]s}}]\n", API.URL, CredentialPath),
		"/proc/self/mountinfo": "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n", "/proc/7/comm": "conmon\n",
	})}
	n.Certify(time.Hour)
	n.Install("1.33.4", "installed")
	for _, name := range []string{service.Unit, KubeletUnit, "crio.service", oke.PodSlice} {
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
	n.Must(API.Apply(t.Context(), fmt.Sprintf("---\n{apiVersion: v1, kind: Node, metadata: {name: %q, annotations: {okenode.io/phase: Ready}}, "+
		"spec: {unschedulable: true}, status: {nodeInfo: {kubeletVersion: v1.33.4}}}", n.Name)))
	return n
}

// Must fails the test on an error.
func (n *Node) Must(err error) {
	n.T.Helper()
	if err != nil {
		n.T.Error(err) // not Fatal: replies run on the runner's goroutines
	}
}

// Certify gives kubelet a credential that lasts so long.
func (n *Node) Certify(lifetime time.Duration) {
	pem, err := API.NodeCredential(n.Name, lifetime)
	n.Must(err)
	n.WriteFile(CredentialPath, string(pem))
}

// Install records a node package in the dpkg database.
func (n *Node) Install(version, state string) {
	const status = "/var/lib/dpkg/status"
	n.WriteFile(status, fmt.Sprintf("%s\n\nPackage: oci-oke-node-all-%s\nStatus: install ok %s\n", n.Text(status), version, state))
}

// Kubectl runs kubectl as the administrator.
func (n *Node) Kubectl(args ...string) {
	_, err := API.Kubectl(n.T.Context(), args...)
	n.Must(err)
}

// AsItIs changes nothing, for a table of setups.
func (n *Node) AsItIs() {}

// Uncordon lets the Node take pods.
func (n *Node) Uncordon() { n.Kubectl("uncordon", n.Name) }

// DeleteNode deletes the Node from the cluster.
func (n *Node) DeleteNode() { n.Kubectl("delete", "node", n.Name) }

// Expire makes kubelet's credential expire.
func (n *Node) Expire() { n.Certify(-time.Hour) }

// LoseCredential removes kubelet's credential.
func (n *Node) LoseCredential() { n.Remove(CredentialPath) }

// StopKubelet makes kubelet inactive.
func (n *Node) StopKubelet() { n.SetUnit(KubeletUnit, func(u *host.Unit) { u.State = "inactive" }) }

// AddPod binds a pod to the Node.
func (n *Node) AddPod() {
	n.Must(API.Apply(n.T.Context(), fmt.Sprintf("---\n{apiVersion: v1, kind: Pod, metadata: {name: train-%s}, spec: {nodeName: %[1]q, containers: [{name: c, image: i}]}}", n.Name)))
}

// Live reports whether a unit runs.
func (n *Node) Live(unit string) bool { return n.Units[unit].Live() }

// RunSteps makes one real pass.
func (n *Node) RunSteps(runner *step.Runner) report.Report {
	return report.New(n.Pass(runner.Graph.Steps()...), nil)
}

// Refuses checks that a run ends blocked, with nothing changed.
func (n *Node) Refuses(runner *step.Runner, want string) {
	n.T.Helper()
	n.Unchanged("a refused run", func() {
		if r := n.RunSteps(runner); !r.Bad() || !strings.Contains(report.Describe(r.Steps[0]), want) {
			n.T.Errorf("got %+v, want %q", r.Steps[0].Finding, want)
		}
	})
}

// CordonForAFault leaves the Node as the daemon's cordon and then a `kubectl drain` do.
func (n *Node) CordonForAFault() {
	n.Uncordon()
	n.Kubectl("patch", "node", n.Name, "--field-manager", "okenode", "--patch",
		`{"metadata": {"annotations": {"okenode.io/cordon": "fault"}}, "spec": {"unschedulable": true}}`)
	n.Kubectl("drain", n.Name)
	standing, err := oneshot.Node(n.Host.Host, n.Config).Look(n.T.Context())
	if err != nil || standing.CordonedBy != "fault" {
		n.T.Errorf("got %+v, %v", standing, err)
	}
}
