package bundle

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"okenode/agent/config"
	"okenode/agent/oneshot"
	"okenode/agent/report"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/test/fakegpu"
	"okenode/test/fakehost"
	"okenode/test/standin/h100"
	"okenode/test/standin/kubelet"
	"okenode/test/standin/metadata"
	"okenode/test/standin/nvml"
)

func TestMain(m *testing.M) { fakegpu.Main(m) }

const lostGPU = "0000:2d:00.0"

// machine is a stand-in H100 node that Oracle's script has joined. Each of its servers is on loopback.
type machine struct {
	*fakehost.Host
	t    *testing.T
	gpus *fakegpu.GPUs
	// servers end with leave.
	servers []*httptest.Server
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sickNode has lost a GPU, has a row to remap on another, and has a port down.
func sickNode(t *testing.T) *machine {
	m := &machine{Host: fakehost.New(t, nil), t: t}
	root, err := os.MkdirTemp("", "node") // short, for the sockets
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(root)) })
	m.Root = root
	files := h100.Files()
	all := maps.Clone(files)
	maps.DeleteFunc(files, func(name, _ string) bool { // what is only there to be many
		intel := func(part string) bool { return all["/sys/devices/pci0000:00/"+part+"/vendor"] == "0x8086\n" }
		return strings.Contains(name, "/cpu/cpu") && !strings.Contains(name, "/cpu0/") || slices.ContainsFunc(strings.Split(name, "/"), intel)
	})
	must(t, h100.Write(root, files))
	m.gpus = fakegpu.New(t, m.Host, 8, "")
	self, err := os.Executable()
	must(t, err)
	if child := filepath.Join(filepath.Dir(self), "okenode-nvml"); host.ChildPath("okenode-nvml") != child {
		must(t, os.Symlink(m.gpus.NVML().Program, child))
	}
	service, err := metadata.New()
	must(t, err)
	t.Setenv(instance.URLVariable, m.serve(httptest.NewUnstartedServer(service))+"/opc/v2")
	well := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	healthz, crio := m.serve(httptest.NewUnstartedServer(well)), &httptest.Server{Config: &http.Server{Handler: well}}
	m.WriteFile("/var/run/crio/", "")
	crio.Listener, err = net.Listen("unix", m.Path("/var/run/crio/crio.sock"))
	must(t, err)
	m.serve(crio)
	for i := range h100.Shape.PortNames {
		supplicant, err := h100.Supplicant(root, fmt.Sprint("rdma", i), func() string { return h100.Authenticated })
		must(t, err)
		t.Cleanup(func() { _ = supplicant.Close() })
	}
	for i := range h100.Shape.Disks {
		m.WriteFile(fmt.Sprintf("/dev/nvme%dn1", i), "")
		must(t, os.Truncate(m.Path(fmt.Sprintf("/dev/nvme%dn1", i)), 1<<20))
	}
	kubelet.Join(t, m.Host)
	m.WriteProgram("/usr/sbin/mdadm", "/usr/sbin/mkfs.xfs")
	m.Remove("/usr/bin/nvidia-ctk")
	m.On("wipefs --no-act", fakehost.Say(""))
	m.On("grubby", fakehost.Exit(127, ""))
	m.On("journalctl", fakehost.Say(""))
	m.write(map[string]string{
		config.DefaultPath:    m.config(""),
		cluster.KubeletConfig: `{"healthzPort": ` + healthz[strings.LastIndexByte(healthz, ':')+1:] + "}\n",
		"/etc/os-release":     "ID=ubuntu\nVERSION_CODENAME=jammy\n", "/var/lib/dpkg/status": "Package: oci-oke-node-all-1.34.2\nStatus: install ok installed\n",
		"/proc/uptime": "86400.00 0\n", "/proc/sys/kernel/hostname": "standin-h100\n",
		"/sys/bus/pci/devices/" + lostGPU + "/config":     "\xff\xff",
		"/sys/class/infiniband/mlx5_5/ports/1/state":      "1: DOWN\n",
		"/sys/class/infiniband/mlx5_5/ports/1/phys_state": "3: Disabled\n",
		"/dev/kmsg":       "6,0,0,-;Linux version 6.8.0 (stand-in)\n4,1,82800000000,-;NVRM: Xid (PCI:0000:2d:00): 79, GPU has fallen off the bus.\n",
		fakegpu.StatePath: strings.NewReplacer("1650000000001", "1650000000001 lost", "1650000000006", "1650000000006 remap_pending=1").Replace(nvml.H100State(8)),
	})
	return m
}

func (m *machine) serve(server *httptest.Server) string {
	server.Start()
	m.t.Cleanup(server.Close)
	m.servers = append(m.servers, server)
	return server.URL
}

func (m *machine) write(files map[string]string) {
	for name, content := range files {
		m.WriteFile(name, content)
	}
}

// config names a cluster that is never called, since the stand-in's certificate has no key.
func (m *machine) config(more string) string {
	ca, err := cluster.ParseCA([]byte(kubelet.Certificate(m.t, "stand-in cluster")))
	must(m.t, err)
	return "cluster:\n  endpoint: 127.0.0.1\n  ca: " + ca.Base64() + "\n  kubernetesVersion: 1.34.2\n" + more
}

// leave shows that a replay needs nothing of the machine.
func (m *machine) leave() {
	for _, server := range m.servers {
		server.Close()
	}
	must(m.t, os.RemoveAll(m.Root))
	calls := len(m.Calls)
	m.t.Cleanup(func() {
		if len(m.Calls) > calls {
			m.t.Errorf("a replay has run %q", m.Calls[calls:])
		}
	})
}

// take fails the test if that changes the machine.
func (m *machine) take() (b Bundle) {
	m.Unchanged("taking a bundle", func() { b = Take(m.t.Context(), m.Host.Host, "", "test") })
	return b
}

// unpack goes through the archive and the real tar.
func unpack(t *testing.T, b Bundle) string {
	var archive bytes.Buffer
	must(t, b.Write(&archive, "top"))
	return untar(t, archive.Bytes())
}

func untar(t *testing.T, archive []byte) string {
	dir := t.TempDir()
	tar := exec.Command("tar", "-xzC", dir)
	tar.Stdin = bytes.NewReader(archive)
	if out, err := tar.CombinedOutput(); err != nil {
		t.Fatalf("tar: %v: %s", err, out)
	}
	return dir
}

func open(t *testing.T, dir string) *host.Host {
	h, err := host.Capture(dir)
	must(t, err)
	return h
}

type command struct {
	name    string
	purpose config.Purpose
	run     func(context.Context, *host.Host, *config.Config, instance.Instance) report.Report
}

var check, plan = command{"check", config.WithoutCluster, oneshot.Check}, command{"plan", config.ForDaemon, oneshot.Plan}

// on runs the command with the machine's own config.
func (c command) on(t *testing.T, h *host.Host) report.Report {
	t.Helper()
	cfg := resolve(t, h, c.purpose)
	return c.run(t.Context(), h, cfg, cfg.Metadata)
}

func resolve(t testing.TB, h *host.Host, purpose config.Purpose) *config.Config {
	t.Helper()
	inst, _ := oneshot.Instance(t.Context(), h)
	sources := config.Sources{
		File: h.Path(config.DefaultPath), Optional: true, Host: h,
		Metadata: func() instance.Instance { return inst },
	}
	cfg, err := config.Resolve(t.Context(), sources, purpose)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// kept returns what the command said when the bundle was taken.
func (c command) kept(t *testing.T, h *host.Host) (r report.Report) {
	t.Helper()
	data, err := fs.ReadFile(os.DirFS(h.Root), c.name+".json")
	must(t, err)
	must(t, json.Unmarshal(data, &r))
	return r
}

func same(t *testing.T, what string, got, want report.Report) {
	t.Helper()
	for _, res := range want.All() {
		ours, _ := json.Marshal(got.Find(res.Name))
		if theirs, _ := json.Marshal(res); !bytes.Equal(ours, theirs) {
			t.Errorf("%s gives\n%s\nwant\n%s", what, ours, theirs)
		}
	}
	if len(want.All()) == 0 || fmt.Sprint(got.GPUs, got.Ports, got.Shape, got.Instance) != fmt.Sprint(want.GPUs, want.Ports, want.Shape, want.Instance) {
		t.Errorf("%s gives %+v, want %+v", what, got, want)
	}
}

// verdict fails the test unless the named result has the state and reason.
func verdict(t *testing.T, r report.Report, name, want string) {
	t.Helper()
	if res := r.Find(name); strings.TrimSpace(string(res.State)+" "+res.Reason) != want {
		t.Errorf("got %s, want %s", report.Describe(res), want)
	}
}
