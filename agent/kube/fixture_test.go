package kube_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"okenode/agent/kube"
	"okenode/agent/report"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
	controlplane "okenode/test/cluster"
)

const (
	phaseKey   = "okenode.io/phase"
	versionKey = "okenode.io/version"
	cordonKey  = "okenode.io/cordon"
	currentPEM = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	joinedByUs = "/etc/systemd/system/oke.service.d/10-okenode-hold.conf"
	// thisMachine reaches loopback and, unlike 127.0.0.1, is not exempt from Go's proxy settings.
	thisMachine = "0.0.0.0"
)

var (
	shared = controlplane.Shared{Options: controlplane.Options{Addresses: []string{thisMachine}}}
	// api is set by the first newMachine.
	api     *controlplane.Cluster
	apiOnce sync.Once
	proxied atomic.Int32
	serial  atomic.Int32

	fine = result.OK.Say("fine")
	lost = result.Failed.Because(result.Reason{Code: "GPULost"}, "it is gone").On("0000:0f:00.0").Needs(result.Reboot)
)

func TestMain(m *testing.M) {
	if err := runBehindProxy(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runBehindProxy(m *testing.M) error {
	defer shared.Close()
	// net/http reads these once for the process.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		proxied.Add(1)
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer proxy.Close()
	for key, value := range map[string]string{"HTTPS_PROXY": proxy.URL, "https_proxy": proxy.URL, "NO_PROXY": "", "no_proxy": ""} {
		if err := os.Setenv(key, value); err != nil {
			return err
		}
	}
	kube.Quiet()
	m.Run()
	return nil
}

// machine is kubelet's files on a temporary root, and what a Reporter has said of them.
type machine struct {
	*testing.T
	name, root string
	reporter   kube.Reporter
	intents    chan kube.Intent
	events     chan result.Notice
	// alwaysChanges answers each sighting with a new intent, as an error does whose text is never the same.
	alwaysChanges atomic.Bool

	mu                 sync.Mutex
	report             report.Report
	labels             map[string]string
	troubled           bool
	finding            result.Finding
	node, cordon, note string
	observed           int
}

func newMachine(t *testing.T) *machine {
	started := shared.Get(t)
	apiOnce.Do(func() { api = started })
	m := &machine{
		T: t, name: fmt.Sprint("10.0.1.", serial.Add(1)), root: t.TempDir(), intents: make(chan kube.Intent, 1),
		events: make(chan result.Notice, 256), report: report.New(nil, nil),
	}
	m.report.Phase, m.report.BootID = report.Ready, "first"
	for _, name := range []string{"gpu.count", "gpu.xid", "rdma.link", "disk.array", "runtime.kubelet"} {
		m.report.Checks = append(m.report.Checks, result.Result{Name: name, Finding: fine})
	}
	m.write(joinedByUs, "")
	sightings := make(chan kube.Sighting)
	m.reporter = kube.Reporter{
		Kubelet: cluster.Kubelet{Host: &host.Host{Root: m.root}}, Version: "1.0.0", Log: zap.NewNop(),
		Link: kube.Link{Intents: m.intents, Events: m.events, Sightings: sightings},
	}
	go m.takeSightings(t.Context(), sightings)
	return m
}

// takeSightings only notes them: these tests write the report themselves.
func (m *machine) takeSightings(ctx context.Context, sightings <-chan kube.Sighting) {
	for {
		select {
		case <-ctx.Done():
			return
		case s := <-sightings:
			seen := cmp.Or(s.Node, &kube.SeenNode{})
			m.mu.Lock()
			m.finding, m.node, m.cordon, m.note = s.Finding, seen.Name, seen.Cordon.By, seen.Cordon.Note
			m.observed++
			m.troubled = m.troubled || s.Finding.State != result.OK
			m.mu.Unlock()
			if m.alwaysChanges.Load() {
				m.change(func(*report.Report) {})
			}
			close(s.Taken)
		}
	}
}

// joined returns a machine with a credential and a Node of the given spec.
func joined(t *testing.T, spec string) *machine {
	m := newMachine(t)
	m.bootstrap(api.URL)
	m.register(spec)
	return m
}

func (m *machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *machine) write(path, content string) {
	path = filepath.Join(m.root, path)
	m.must(os.MkdirAll(filepath.Dir(path), 0o700))
	m.must(os.WriteFile(path+".new", []byte(content), 0o600))
	m.must(os.Rename(path+".new", path))
}

func (m *machine) bootstrap(server string) {
	m.rotate(time.Hour)
	m.write("/etc/kubernetes/ca.crt", string(api.CA))
	m.write("/etc/kubernetes/kubelet.conf", fmt.Sprintf("clusters: [{cluster: {server: %q, certificate-authority: ca.crt}}]\n"+
		"users: [{user: {client-certificate: %s, client-key: %[2]s}}]\n", server, currentPEM))
}

// rotate repoints the link at a new certificate, as kubelet does.
func (m *machine) rotate(lifetime time.Duration) {
	pem, err := api.NodeCredential(m.name, lifetime)
	m.must(err)
	target, link := fmt.Sprintf("/var/lib/kubelet/pki/kubelet-client-%d.pem", serial.Add(1)), filepath.Join(m.root, currentPEM)
	m.write(target, string(pem))
	m.must(os.Symlink(target, link+".new"))
	m.must(os.Rename(link+".new", link))
}

func (m *machine) register(spec string) {
	m.must(api.Apply(m.Context(), fmt.Sprintf("---\n{apiVersion: v1, kind: Node, metadata: {name: %q, annotations: {other: kept}}, spec: {%s}}", m.name, spec)))
}

func (m *machine) kubectl(args ...string) string {
	m.Helper()
	out, err := api.Kubectl(m.Context(), args...)
	m.must(err)
	return out
}

// get returns an empty Node if there is none.
func (m *machine) get() (node corev1.Node) {
	if out := m.kubectl("get", "node", m.name, "--ignore-not-found", "-o", "json"); out != "" {
		m.must(json.Unmarshal([]byte(out), &node))
	}
	return node
}

// start runs a fresh Reporter until stop, or the end of the test.
func (m *machine) start() (stop func() *kube.Reporter) {
	ctx, cancel := context.WithCancel(m.Context())
	var running sync.WaitGroup
	reporter := m.reporter
	m.change(func(*report.Report) {})
	running.Go(func() { reporter.Run(ctx) })
	stop = func() *kube.Reporter { cancel(); running.Wait(); return &reporter }
	m.Cleanup(func() { stop() })
	return stop
}

func (m *machine) setPhase(phase string) {
	m.change(func(r *report.Report) { r.Phase = report.Phase(phase) })
}

func (m *machine) set(check string, f result.Finding) {
	m.change(func(r *report.Report) {
		r.Checks[slices.IndexFunc(r.Checks, func(res result.Result) bool { return res.Name == check })].Finding = f
	})
}

// restart starts as the daemon does, with nothing looked at. firstLook ends that.
func (m *machine) restart() (stop func() *kube.Reporter) {
	m.change(func(r *report.Report) {
		r.Phase = report.Starting
		for i := range r.Checks {
			r.Checks[i].Finding = result.Unseen
		}
	})
	stop = m.start()
	m.rest()
	return stop
}

// firstLook finds everything fine but gpu.count.
func (m *machine) firstLook(count result.Finding) {
	m.change(func(r *report.Report) {
		r.Phase = report.Ready
		for i := range r.Checks {
			r.Checks[i].Finding = fine
		}
		r.Checks[0].Finding = count
	})
}

func (m *machine) change(change func(*report.Report)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.report)
	r := m.report
	r.Steps, r.Checks = slices.Clone(r.Steps), slices.Clone(r.Checks)
	select {
	case <-m.intents:
	default:
	}
	m.intents <- kube.Intent{Report: r, Labels: m.labels}
}

func (m *machine) last() (f result.Finding, node string, count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.finding, m.node, m.observed
}

func (m *machine) await(what string, done func() bool) {
	m.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if f, _, _ := m.last(); time.Now().After(deadline) {
			m.Fatalf("never saw %s; the last finding is %+v", what, f)
		}
	}
}

func (m *machine) awaitFinding(state result.State, reason string) (f result.Finding) {
	m.Helper()
	m.await(string(state)+" "+reason, func() bool {
		f, _, _ = m.last()
		return f.State == state && f.Reason == reason
	})
	return f
}

func (m *machine) awaitPhase(phase string) (node corev1.Node) {
	m.Helper()
	m.await("the phase "+phase+" on the Node", func() bool {
		node = m.get()
		return node.Annotations[phaseKey] == phase
	})
	return node
}

func (m *machine) settle(phase string) {
	m.setPhase(phase)
	m.rest()
}

// rest has the Reporter go round a few times, so that any write it would make has been made.
func (m *machine) rest() {
	for range 3 {
		_, _, before := m.last()
		m.change(func(*report.Report) {})
		m.await("another round", func() bool { _, _, now := m.last(); return now > before })
	}
}

// patches is the API server's count since it started. A resourceVersion would miss a patch that changes nothing.
func (m *machine) patches() (total int) {
	for line := range strings.Lines(m.kubectl("get", "--raw", "/metrics")) {
		if strings.HasPrefix(line, "apiserver_request_total{") && strings.Contains(line, `resource="nodes"`) && strings.Contains(line, `verb="PATCH"`) {
			n, err := strconv.Atoi(strings.Fields(line)[1])
			m.must(err)
			total += n
		}
	}
	return total
}

func (m *machine) mentions(text string, wants ...string) {
	m.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			m.Errorf("%q lacks %q", text, want)
		}
	}
}

// relay passes connections on to the API server, and counts them.
type relay struct {
	url            string
	opened, closed atomic.Int32
}

func (m *machine) relay() *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	m.must(err)
	m.Cleanup(func() { _ = listener.Close() })
	r := &relay{url: "https://" + listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.opened.Add(1)
			go func() {
				defer r.closed.Add(1)
				defer client.Close()
				if server, err := net.Dial("tcp", strings.TrimPrefix(api.URL, "https://")); err == nil {
					defer server.Close()
					go func() { _, _ = io.Copy(client, server) }()
					_, _ = io.Copy(server, client)
				}
			}()
		}
	}()
	return r
}
