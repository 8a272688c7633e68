package agent

import (
	"fmt"
	"strings"
	"testing"

	"go.uber.org/zap"

	"okenode/agent/config"
	"okenode/bootstrap/step"
	"okenode/test/fakehost"
	"okenode/test/fakenode"
)

func TestOnlyRecentDeathsOfTheDaemonCountAsACrashLoop(t *testing.T) {
	h := fakehost.New(t, nil)
	d := &Daemon{Machine: &step.Machine{Host: h.Host, Systemd: h}, Log: zap.NewNop()}
	startAt := func(seconds int) int {
		h.WriteFile("/proc/uptime", fmt.Sprint(seconds, ".00 0\n"))
		return d.recordStart()
	}
	deaths := []int{startAt(10), startAt(20), startAt(30), startAt(40), startAt(635)}
	d.Shutdown()
	if got := fmt.Sprint(append(deaths, startAt(640))); got != "[0 1 2 3 1 0]" {
		t.Errorf("got %s", got)
	}
}

func TestAKilledDaemonIsWithdrawnFromTheNodeWithOrWithoutItsConfig(t *testing.T) {
	for name, spoil := range map[string]func(*fakenode.Node){
		"with it":  (*fakenode.Node).AsItIs,
		"missing":  func(n *fakenode.Node) { n.Remove(config.DefaultPath) },
		"not YAML": func(n *fakenode.Node) { n.WriteFile(config.DefaultPath, "\t{") },
	} {
		n := fakenode.Drained(t)
		spoil(n)
		n.Must(Ending{Result: "signal", Status: "KILL"}.Report(t.Context(), n.Host.Host, n.Path(config.DefaultPath), "1.0.0"))
		got, err := fakenode.API.Kubectl(t.Context(), "get", "node", n.Name, "-o", `jsonpath={.status.conditions[?(@.type=="GPUHealthy")]}`)
		if err != nil || !strings.Contains(got, `"status":"Unknown"`) || !strings.Contains(got, "killed by SIGKILL") {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}
