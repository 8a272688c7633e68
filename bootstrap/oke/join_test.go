package oke

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/standin/kubelet"
)

const (
	bootstrap = "oke bootstrap"
	forbidden = `ERRO[0003] GET /workerNodeBootstrap failed command=bootstrap status=403 error="node not authorized"` + "\n"
)

// controlPlane is a stand-in that answers for both of the cluster's ports.
func controlPlane(t *testing.T) (*httptest.Server, cluster.Settings) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"gitVersion": "v1.34.1"}`)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	port := server.Listener.Addr().(*net.TCPAddr).Port
	return server, cluster.Settings{Endpoint: "127.0.0.1", Port: port, BootstrapPort: port, CA: cluster.CA{server.Certificate()}.Base64(), KubernetesVersion: "1.34.2"}
}

// machineFor is one whose bootstrap and hooks succeed.
func machineFor(t *testing.T, c cluster.Settings) (*fakehost.Host, *Step) {
	h := fakehost.New(t, nil)
	for _, unit := range Units {
		h.Units[unit] = host.Unit{Loaded: true}
	}
	h.On(bootstrap, joins(t, h))
	h.On("/hooks/", fakehost.Say(""))
	return h, &Step{
		Settings: Settings{Timeout: 7 * time.Minute}, Cluster: c, Kubelet: cluster.Kubelet{Host: h.Host},
		Instance: instance.Instance{ID: "ocid1.instance.a", Compartment: "ocid1.compartment.b"},
	}
}

func machine(t *testing.T) (*fakehost.Host, *Step) {
	_, c := controlPlane(t)
	return machineFor(t, c)
}

func joins(t *testing.T, h *fakehost.Host) fakehost.Reply {
	return func([]string) (string, error) {
		kubelet.Join(t, h)
		h.SetUnit("kubelet.service", func(u *host.Unit) { u.State = "active" })
		return "INFO[0002] Finish command=bootstrap\n", nil
	}
}

// expect takes the state and reason as in "blocked WrongCA", and a part of the message or remedy.
func expect(t *testing.T, res result.Result, verdict, text string) {
	t.Helper()
	if strings.TrimSpace(string(res.State)+" "+res.Reason) != verdict || !strings.Contains(res.Message+res.Remedy, text) {
		t.Errorf("got %+v, want %s with %q", res.Finding, verdict, text)
	}
}

func TestConverges(t *testing.T) {
	_, c := controlPlane(t)
	fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
		h, s := machineFor(t, c)
		s.Hooks = hooks
		s.Find = func(context.Context) map[string]string { return map[string]string{"example.com/found": "1"} }
		h.Units["crio.service"] = host.Unit{Loaded: true, State: "active"}
		return h, func() step.Planner { return new(*s) }
	})
}

func TestPersistsTheFlagsThatItBootstrapsWith(t *testing.T) {
	const metadata = "http://127.0.0.1:1/opc/v2"
	t.Setenv(instance.URLVariable, metadata)
	h, s := machine(t)
	s.Settings.CrioExtraArgs, s.Node.Taints = `--root /a"$b`, []string{"gpu:NoSchedule"}
	h.Units["oke.service"] = host.Unit{Loaded: true, State: "activating"}
	h.On("systemctl stop", func([]string) (string, error) {
		if h.Exists(EndpointPath) || h.Exists(flagsPath) {
			t.Error("oke.service could have found its inputs before it was stopped")
		}
		return "", nil
	})
	expect(t, h.PassOne(s), "ok", "as 10.0.1.5")

	common := fmt.Sprintf("--apiserver-host 127.0.0.1 --ca %s --apiserver-port %d --crio-extra-args ", s.Cluster.CA, s.Cluster.Port)
	const taint = " --kubelet-extra-args --register-with-taints=gpu:NoSchedule"
	if want := []string{"systemctl daemon-reload", "systemctl stop oke.service", bootstrap + " " + common + `--root /a"$b` + taint}; !slices.Equal(h.Calls, want) {
		t.Fatalf("got %q, want %q", h.Calls, want)
	}
	if job := h.Jobs[0]; job.Timeout != 7*time.Minute || !slices.Equal(job.Env, []string{instance.URLVariable + "=" + metadata}) {
		t.Errorf("got %+v", job)
	}
	ca, _ := cluster.ParseCA([]byte(s.Cluster.CA))
	for path, want := range map[string]string{
		EndpointPath: "127.0.0.1", CAPath: string(ca.PEM()),
		flagsPath:               step.Header + `OKE_EXTRA_ARGS="` + common + `\"--root /a\\\"\$b\"` + taint + "\"\n",
		holdPath("oke.service"): step.Header + "[Unit]\nConditionPathExists=" + flagsPath + "\n\n[Service]\nEnvironmentFile=" + flagsPath + "\n",
	} {
		if got, _ := h.Read(path); string(got) != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestFailedBootstrapIsExplainedAndTriedAgain(t *testing.T) {
	for name, c := range map[string]struct {
		reply         fakehost.Reply
		verdict, text string
	}{
		"no policy":             {fakehost.Exit(1, forbidden), "waiting NotAuthorized", "instance ocid1.instance.a (HTTP 403)"},
		"no policy, and exit 0": {fakehost.Say(forbidden), "waiting NotAuthorized", "instance.compartment.id = 'ocid1.compartment.b'"},
		"exit 0 alone":          {fakehost.Say("INFO[0002] Finish\n"), "waiting KubeletNotRegistered", "journalctl -u kubelet"},
		"another error":         {fakehost.Exit(1, "FATA[0403] no space left on device\n"), "failed BootstrapFailed", "no space left"},
	} {
		t.Run(name, func(t *testing.T) {
			h, s := machine(t)
			runner := h.Runner(step.Step{Name: "join", Planner: s})
			h.On(bootstrap, c.reply)
			for range 5 {
				expect(t, runner.Pass(t.Context())[0], c.verdict, c.text)
			}
			h.On(bootstrap, joins(t, h))
			expect(t, runner.Pass(t.Context())[0], "ok", "10.0.1.5")
		})
	}
}

func TestKubeletGetsTimeForItsCertificate(t *testing.T) {
	h, s := machine(t)
	h.WriteFile(flagsPath, "#")
	h.WriteFile(cluster.KubeletConfig, "{}")
	h.Units["kubelet.service"] = host.Unit{Loaded: true, State: "active"}
	h.Unchanged("waiting", func() { expect(t, h.PassOne(s), "waiting KubeletNotRegistered", "") })

	if err := os.Chtimes(h.Path(cluster.KubeletConfig), time.Time{}, time.Now().Add(-2*credentialWait)); err != nil {
		t.Fatal(err)
	}
	expect(t, h.PassOne(s), "ok", "10.0.1.5")
}

func TestChangesNothingUntilTheClusterAnswers(t *testing.T) {
	for verdict, spoil := range map[string]func(*httptest.Server, *cluster.Settings){
		"failed APIPortClosed": func(s *httptest.Server, _ *cluster.Settings) { s.Close() },
		"blocked WrongCA":      func(_ *httptest.Server, c *cluster.Settings) { c.CA = kubelet.Certificate(t, "other") },
		"blocked VersionSkew":  func(_ *httptest.Server, c *cluster.Settings) { c.KubernetesVersion = "1.35.0" },
	} {
		server, c := controlPlane(t)
		spoil(server, &c)
		h, s := machineFor(t, c)
		h.Unchanged(verdict, func() { expect(t, h.PassOne(s), verdict, "") })
	}
}

func TestNeverBootstrapsAJoinedNode(t *testing.T) {
	server, c := controlPlane(t)
	h, s := machineFor(t, c)
	s.Hooks = hooks
	h.PassOne(s)
	server.Close()
	h.Remove(host.StateDir)
	h.WriteFile(CAPath, h.Text(CAPath)+"\n"+kubelet.Certificate(t, "the next CA"))
	h.Unchanged("a pass without state or cluster", func() { expect(t, h.PassOne(s), "ok", "10.0.1.5") })

	s.Node.Labels, h.Calls = map[string]string{"rack": "7"}, nil
	expect(t, h.PassOne(s), "ok", "")
	if len(h.Calls) > 0 || !strings.Contains(h.Text(flagsPath), "--node-labels=rack=7") {
		t.Errorf("calls %q, flags %s", h.Calls, h.Text(flagsPath))
	}
}

func TestNodeThatSomeoneElseJoinedIsLeftAlone(t *testing.T) {
	for verdict, kubeconfig := range map[string]string{
		"ok":                   "clusters: [{cluster: {server: 'https://10.9.9.9'}}]",
		"blocked OtherCluster": "clusters: [{cluster: {server: 'https://10.9.9.9', certificate-authority: other.crt}}]",
		"unknown CannotPlan":   "damaged",
	} {
		h, s := machine(t)
		s.Hooks = hooks
		kubelet.Join(t, h)
		h.WriteFile("/etc/kubernetes/other.crt", kubelet.Certificate(t, "other"))
		h.WriteFile("/etc/kubernetes/kubelet.conf", kubeconfig)
		h.Unchanged(verdict, func() { expect(t, h.PassOne(s), verdict, "") })
	}
}
