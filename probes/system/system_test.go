package system

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

type files = probetest.Files

const day = 24 * time.Hour

// systemd gives every unit the same state. Without one it cannot be reached.
type systemd struct {
	probetest.Output
	unit host.Unit
}

func (s systemd) Unit(context.Context, string) (host.Unit, error) {
	if s.unit.State == "" {
		return host.Unit{}, errors.New("cannot reach systemd")
	}
	return s.unit, nil
}

// node runs stand-ins for kubelet and CRI-O. Without a handler nothing listens: port 0 turns kubelet's off.
func node(t *testing.T, kubelet, crio http.HandlerFunc, unit host.Unit) *host.Host {
	t.Helper()
	root, err := os.MkdirTemp("", "node") // t.TempDir's is too long for a socket's address
	probetest.Must(t, err)
	t.Cleanup(func() { probetest.Must(t, os.RemoveAll(root)) })
	h, port := &host.Host{Root: root, System: systemd{unit: unit}}, 0
	only := func(path string, handler http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet || r.URL.Path != path {
				t.Errorf("got %s %s", r.Method, r.URL)
			}
			handler.ServeHTTP(w, r)
		})
	}
	if kubelet != nil {
		server := httptest.NewServer(only("/healthz", kubelet))
		t.Cleanup(server.Close)
		port = server.Listener.Addr().(*net.TCPAddr).Port
	}
	probetest.Write(t, h, files{cluster.KubeletConfig: fmt.Sprintf(`{"healthzPort": %d}`, port), "/var/run/crio/version": ""})
	if crio != nil {
		listener, err := net.Listen("unix", h.Path(crioSocket))
		probetest.Must(t, err)
		server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: only("/info", crio)}}
		server.Start()
		t.Cleanup(server.Close)
	}
	return h
}

func well(http.ResponseWriter, *http.Request) {}

func unwell(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }

func down(text string) result.Finding {
	return result.Failed.Because(result.Reason{Code: "ServiceDown"}, "%s", text)
}

func TestEachServiceIsJudgedByItsAnswerAndThenItsUnit(t *testing.T) {
	active := host.Unit{State: "active", ActiveSince: time.Now().Add(-day)}
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		unit    host.Unit
		want    result.Finding
	}{
		"well":              {well, host.Unit{}, result.OK.Say("runs")},
		"unwell":            {unwell, active, down("answers that it is not well")},
		"hangs up":          {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, active, down("runs and does not answer")},
		"stopped":           {nil, host.Unit{State: "inactive"}, down("is inactive")},
		"between crashes":   {nil, host.Unit{State: "activating"}, down("is activating")},
		"about to crash":    {nil, host.Unit{State: "active", ActiveSince: time.Now()}, down("has just started")},
		"listens elsewhere": {nil, active, result.OK.Say("runs")},
		"nothing to ask":    {nil, host.Unit{}, result.Unknown.Because(result.Reason{Code: "CannotProbe"}, "cannot reach systemd")},
	} {
		t.Run(name, func(t *testing.T) {
			f := (&Runtime{Host: node(t, c.handler, well, c.unit), Once: true}).Look(t.Context())
			probetest.Want(t, Kubelet(f), c.want)
			probetest.Want(t, CRIO(f), result.OK.Say("crio runs"))
			f = (&Runtime{Host: node(t, well, c.handler, c.unit), Once: true}).Look(t.Context())
			probetest.Want(t, CRIO(f), c.want)
			probetest.Want(t, Kubelet(f), result.OK.Say("kubelet runs"))
		})
	}
}

func TestAHungServiceFailsThoughItsUnitIsActive(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	hung := func(_ http.ResponseWriter, r *http.Request) {
		giveUp() // in place of the deadline
		<-r.Context().Done()
	}
	f := (&Runtime{Host: node(t, well, hung, host.Unit{State: "active"}), Once: true}).Look(ctx)
	probetest.Want(t, CRIO(f), down("crio runs and does not answer"))
}

func TestTheDaemonWaitsOutTheBootAndARestart(t *testing.T) {
	var status atomic.Int32
	r := &Runtime{Host: node(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(status.Load())) }, well, host.Unit{State: "active"})}
	starting, runs := result.Waiting.Because(result.Reason{Code: "ServiceDown"}, "may be starting"), result.OK.Say("runs")
	for _, l := range []struct {
		at     time.Duration
		status int32
		want   result.Finding
	}{
		{time.Minute, 500, starting}, {2 * time.Minute, 500, starting}, {4 * time.Minute, 500, starting}, {6 * time.Minute, 500, down("kubelet")},
		{7 * time.Minute, 200, runs},
		{day, 500, starting}, {day + 15*time.Second, 200, runs},
		{2 * day, 500, starting}, {2*day + time.Second, 500, starting}, {2*day + 2*time.Second, 500, starting}, {2*day + 30*time.Second, 500, down("kubelet")},
	} {
		status.Store(l.status)
		probetest.Write(t, r.Host, files{"/proc/uptime": fmt.Sprintf("%.2f 0\n", l.at.Seconds())})
		probetest.Want(t, Kubelet(r.Look(t.Context())), l.want)
	}
}

func TestACapturedTreeIsJudgedByItsUnitsAlone(t *testing.T) {
	asked := func(http.ResponseWriter, *http.Request) { t.Error("a connection was opened") }
	for name, c := range map[string]struct {
		remove bool
		tree   files
		want   result.Finding
	}{
		"active":            {false, files{"/run/systemd/units/invocation:kubelet.service": ""}, result.OK.Say("kubelet runs")},
		"stopped":           {false, files{"/run/systemd/units/invocation:crio.service": ""}, down("kubelet is inactive")},
		"it does not tell":  {false, nil, result.Unknown.Because(result.Reason{Code: "CannotProbe"}, "captured")},
		"not a node":        {true, nil, result.Skipped.Because(result.Reason{Code: "NotJoined"}, "")},
		"unreadable config": {true, files{cluster.KubeletConfig + "/x": ""}, result.Unknown.Because(result.Reason{Code: "CannotProbe"}, "captured")},
	} {
		t.Run(name, func(t *testing.T) {
			h, err := host.Capture(node(t, asked, asked, host.Unit{}).Root)
			probetest.Must(t, err)
			if c.remove {
				probetest.Must(t, os.Remove(h.Path(cluster.KubeletConfig)))
			}
			probetest.Write(t, h, c.tree.With(files{"/lib/systemd/system/kubelet.service": ""}))
			probetest.Want(t, Kubelet((&Runtime{Host: h, Once: true}).Look(t.Context())), c.want)
		})
	}
}

func TestEveryOnlineCPUShouldUseThePerformanceGovernor(t *testing.T) {
	const dir = "/sys/devices/system/cpu/"
	cpus := func(governors ...string) files {
		f := files{dir + "cpufreq/boost": "1\n", dir + "cpu9/online": "1\n"}
		for i, g := range governors {
			f[fmt.Sprintf("%scpu%d/cpufreq/scaling_governor", dir, i)] = g + "\n"
		}
		return f
	}
	for name, c := range map[string]struct {
		tree files
		want result.Finding
	}{
		"all":               {cpus("performance", "performance"), result.OK.Say("every CPU")},
		"some":              {cpus("performance", "powersave", "powersave", "schedutil"), result.Warning.Because(result.Reason{Code: "SlowGovernor"}, "governor powersave and schedutil")},
		"but for one off":   {cpus("powersave", "performance").With(files{dir + "cpu0/online": "0\n"}), result.OK.Say("every CPU")},
		"a virtual machine": {cpus(), result.Skipped.Because(result.Reason{Code: "NotSupported"}, "no governor")},
	} {
		t.Run(name, func(t *testing.T) { probetest.Want(t, Governor(Governors(probetest.Host(t, c.tree))), c.want) })
	}
}
