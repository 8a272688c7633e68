package fleet

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"okenode/agent/kube"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
	credentials "okenode/probes/cluster"
	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/offered"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/cluster"
	"okenode/test/standin/h100"
	"okenode/test/standin/oci"
)

// Shape is every machine's, and Version is its okenode's.
const (
	Shape   = "BM.GPU.H100.8"
	Version = "1.0.0"
)

// Machine is one instance with its Node.
type Machine struct {
	// Name is the Node's, Host the host and display name, and Instance the OCID.
	Name, Host, Instance string

	fleet         *Fleet
	number        int
	kubelet       credentials.Kubelet
	changed       chan struct{}
	off, failsMIG atomic.Bool
	hangsPods     atomic.Bool
	boots         atomic.Int32

	// power is held while the machine or its daemon starts or ends.
	power     sync.Mutex
	endDaemon func() *kube.Reporter

	mu     sync.Mutex
	report report.Report
	atBoot map[string]result.Finding
	// asked is the label's MIG layout, and tried the last that the mig step has ended with.
	asked, tried string
}

// join leaves what kubelet would: a credential on the machine, and a Node.
func (f *Fleet) join(api *cluster.Cluster, roots string, i int) *Machine {
	m := &Machine{
		Name: fmt.Sprintf("10.0.%d.%d", 1+i/250, 1+i%250), Host: fmt.Sprintf("gpu%03d", i+1), Instance: fmt.Sprintf("ocid1.instance.oc1.iad.anuwcljt%052d", i+1),
		fleet: f, number: i + 1, changed: make(chan struct{}, 1), atBoot: map[string]result.Finding{},
	}
	m.kubelet.Host = &host.Host{Root: filepath.Join(roots, m.Name)}
	credential, err := api.NodeCredential(m.Name, 24*time.Hour)
	f.must(err)
	f.must(h100.Write(m.kubelet.Host.Root, map[string]string{
		"/var/lib/kubelet/pki/kubelet-client-current.pem": string(credential), "/etc/kubernetes/ca.crt": string(api.CA),
		"/etc/kubernetes/kubelet.conf": fmt.Sprintf("clusters: [{cluster: {server: %q, certificate-authority: ca.crt}}]\nusers: [{user: {}}]\n", api.URL),
	}))
	m.update(func(r *report.Report) {
		*r = m.newBoot()
		r.Timeline = []report.Entry{{Phase: report.Preparing, At: now().Add(-3 * time.Minute)}, {Phase: report.Joining, At: now().Add(-time.Minute)}}
	})
	_, err = f.Client.CoreV1().Nodes().Create(f.ctx, m.registration(), metav1.CreateOptions{})
	f.must(err)
	f.OCI.AddInstance(oci.Instance{ID: m.Instance, DisplayName: m.Host, Shape: Shape, LocalDisks: h100.Shape.Disks})
	return m
}

// Node is the latest that the fleet's watch has brought, which may be a moment behind, or an empty one. Do not change it.
func (m *Machine) Node() *corev1.Node {
	m.fleet.mu.Lock()
	defer m.fleet.mu.Unlock()
	if node := m.fleet.nodes[m.Name]; node != nil {
		return node
	}
	return &corev1.Node{}
}

// Boots counts the times that the machine has come up again.
func (m *Machine) Boots() int { return int(m.boots.Load()) }

// StartDaemon starts the reporter, unless it runs.
func (m *Machine) StartDaemon() {
	m.power.Lock()
	defer m.power.Unlock()
	m.startDaemon(func(context.Context) {})
}

// StopDaemon is `systemctl stop okenode`: the Node then says Stopped. The next boot starts it again.
func (m *Machine) StopDaemon() {
	m.power.Lock()
	defer m.power.Unlock()
	m.stopDaemon(true)
}

// KillDaemon leaves the last report on the Node, where a test can then age or spoil it.
func (m *Machine) KillDaemon() {
	m.power.Lock()
	defer m.power.Unlock()
	m.stopDaemon(false)
}

func (m *Machine) startDaemon(firstLook func(context.Context)) {
	if m.endDaemon != nil || m.fleet.ctx.Err() != nil {
		return
	}
	replan := make(chan struct{}, 1)
	reporter := &kube.Reporter{
		Kubelet: m.kubelet, Instance: m.Instance, Version: Version, Policy: lifecycle.Always, Report: m.Report, Changed: m.changed, Observe: m.observe,
		WeJoined: func() bool { return true },
		Offers:   kube.NewOffers(offered.Machine{GPUs: h100.Shape.GPUs}, m.observeOffer),
		Follow: func(_ string, labels map[string]string, _ []string) {
			m.mu.Lock()
			defer m.mu.Unlock()
			if m.asked = labels[layout.ConfigLabel]; m.asked != "" && m.asked != m.tried {
				wake(replan)
			}
		},
		Changing: func(labels map[string]string) bool {
			r := m.Report()
			return (labels[layout.StateLabel] == "pending" || r.Cordon == lifecycle.MIG) && !r.Find("mig").State.Passes()
		},
	}
	ctx, cancel := context.WithCancel(m.fleet.ctx)
	var running sync.WaitGroup
	running.Go(func() { reporter.Run(ctx) })
	running.Go(func() {
		for firstLook(ctx); ctx.Err() == nil; {
			select {
			case <-ctx.Done():
			case <-replan:
				m.changeMIG(ctx)
			}
		}
	})
	m.fleet.running.Go(running.Wait)
	m.endDaemon = func() *kube.Reporter { cancel(); running.Wait(); return reporter }
}

func (m *Machine) stopDaemon(orderly bool) {
	if m.endDaemon == nil {
		return
	}
	if reporter := m.endDaemon(); orderly {
		_ = reporter.Farewell() // the daemon only logs it
	}
	m.endDaemon = nil
}

// observe wakes the reporter only for news, as the daemon does.
func (m *Machine) observe(f result.Finding, node string, cordon lifecycle.Status) {
	m.update(func(r *report.Report) {
		if r.Find(report.NodeCheck).Message != f.Message || node != "" && (lifecycle.Status{By: r.Cordon, Note: r.CordonNote}) != cordon {
			wake(m.changed)
		}
		if set(r, report.NodeCheck, f); node != "" {
			r.Node, r.Cordon, r.CordonNote = node, cordon.By, cordon.Note
		}
	})
}

func (m *Machine) observeOffer(f result.Finding) {
	m.update(func(r *report.Report) {
		old := r.Find(offered.Check)
		if old.Name == "" {
			r.Checks = append(r.Checks, result.Result{Name: offered.Check, Subject: "cluster"})
		}
		if old.Message != f.Message {
			set(r, offered.Check, f)
			wake(m.changed)
		}
	})
}

// PowerOff ends the daemon, with its farewell if orderly. Kubelet's Ready is Unknown at once, where a real cluster
// takes most of a minute. It and PowerOn leave the instance's state in OCI alone.
func (m *Machine) PowerOff(orderly bool) {
	m.power.Lock()
	defer m.power.Unlock()
	if m.off.Swap(true) {
		return
	}
	m.noteHarm(m.fleet.ctx, "lost power")
	m.stopDaemon(orderly)
	m.postStatus(corev1.ConditionUnknown, "NodeStatusUnknown", "Kubelet stopped posting node status.")
}

// PowerOn boots a machine that is off, with a new boot ID. Its report is Starting for one Delay, waits for the
// RDMA ports for another, and is then healthy but for SetAtBoot.
func (m *Machine) PowerOn() {
	m.power.Lock()
	defer m.power.Unlock()
	if !m.off.Swap(false) {
		return
	}
	m.boots.Add(1)
	var findings map[string]result.Finding
	m.update(func(r *report.Report) {
		mig := r.Find("mig").Finding
		*r, findings = m.newBoot(), maps.Clone(m.atBoot)
		set(r, "mig", mig)
		for i := range r.Checks {
			r.Checks[i].Finding = result.Unseen
		}
	})
	m.postStatus(corev1.ConditionTrue, "KubeletReady", "kubelet is posting ready status")
	for _, pod := range m.pods(m.fleet.ctx) {
		m.tend(&pod)
	}
	m.startDaemon(func(ctx context.Context) {
		host.Sleep(ctx, m.fleet.delay)
		m.Change(func(r *report.Report) {
			r.Checks = slices.Clone(m.fleet.healthy.Checks)
			set(r, "rdma.link", result.Waiting.Because(result.Reason{Code: "FabricStarting"}, "the ports are still coming up"))
		})
		host.Sleep(ctx, m.fleet.delay)
		m.Change(func(r *report.Report) {
			set(r, "rdma.link", m.fleet.healthy.Find("rdma.link").Finding)
			for name, f := range findings {
				set(r, name, f)
			}
		})
	})
}

// FailMIG says whether later MIG changes fail. A layout is tried once for each change of the label.
func (m *Machine) FailMIG(fails bool) { m.failsMIG.Store(fails) }

func (m *Machine) changeMIG(ctx context.Context) {
	m.mu.Lock()
	config, tried := m.asked, m.tried
	m.mu.Unlock()
	if config == tried || config == "" {
		return
	}
	label := func(state string) {
		insist(ctx, func() error {
			return kube.Node{Kubelet: m.kubelet}.Label(ctx, map[string]string{layout.StateLabel: state})
		})
	}
	m.noteHarm(ctx, "was asked for "+config)
	m.Set("mig", result.Running.Say("apply %s", config))
	if label("pending"); !host.Sleep(ctx, m.fleet.delay) {
		return
	}
	state, outcome := "success", result.OK.Say("%s is in place", config)
	if m.failsMIG.Load() {
		state, outcome = "failed", result.Warning.Because(result.Reason{Code: "MIGChangeFailed"}, "%s failed: the driver refuses; the GPUs are as they were", config)
	}
	label(state)
	m.Change(func(r *report.Report) {
		m.tried = config
		set(r, "mig", outcome)
	})
}
