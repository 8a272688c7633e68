package oke

import (
	"context"
	"slices"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/standin/kubelet"
)

const canary = "/var/lib/kubelet/pods/x/volume-subpaths/y/canary"

// working is a node with a container, which ends with the pods' slice.
func working(t *testing.T) (*fakehost.Host, *Step) {
	h, s := machine(t)
	kubelet.Join(t, h)
	h.WriteFile(canary, "data")
	h.WriteFile("/proc/70/comm", "conmon\n")
	for _, unit := range Units {
		h.Units[unit] = host.Unit{Loaded: true, Enabled: true, State: "active"}
	}
	h.Units[PodSlice] = host.Unit{Loaded: true, State: "active"}
	h.On("systemctl stop "+PodSlice, func([]string) (string, error) {
		h.Remove("/proc/70")
		return "", nil
	})
	for _, verb := range []string{"enable", "disable"} {
		h.OnChange("systemctl "+verb, func(argv []string) (string, error) {
			for _, unit := range Units {
				h.SetUnit(unit, func(u *host.Unit) {
					if slices.Contains(argv, unit) {
						u.Enabled = verb == "enable"
					}
				})
			}
			return "", nil
		})
	}
	return h, s
}

func TestLeaveConverges(t *testing.T) {
	fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
		h, s := working(t)
		return h, func() step.Planner { return Leave{Kubelet: s.Kubelet} }
	})
}

func TestLeaveStopsTheNodeAndDeletesNothing(t *testing.T) {
	h, s := working(t)
	h.WriteFile(cluster.KubeletConfig+".left", "from an earlier leave")
	expect(t, h.PassOne(Leave{Kubelet: s.Kubelet}), "ok", "stopped and disabled")
	want := []string{
		"systemctl disable kubelet.service crio.service oke.service",
		"systemctl stop kubelet.service", "systemctl stop " + PodSlice, "systemctl stop crio.service", "systemctl stop oke.service",
	}
	if joined, err := s.Kubelet.Joined(); joined || err != nil || !slices.Equal(h.Changing, want) {
		t.Errorf("joined: %v, %v; calls: %q", joined, err, h.Changing)
	}
	for _, kept := range []string{canary, "/var/lib/kubelet/pki.left/kubelet-client-current.pem", cluster.KubeletConfig + ".left", cluster.KubeletConfig + ".left.2"} {
		if h.Text(kept) == "" {
			t.Errorf("%s is gone", kept)
		}
	}

	expect(t, h.PassOne(s), "ok", "10.0.1.5")
	if !h.Units["oke.service"].Enabled || h.Exists(wasEnabledFile.Path) {
		t.Errorf("a new join does not bootstrap at the next boot: %q", h.Changing)
	}
}

func TestContainerThatOutlivesTheNodeHoldsTheLeaveBack(t *testing.T) {
	h, s := working(t)
	h.WriteFile("/proc/71/comm", "conmon\n")
	plan, err := Leave{Kubelet: s.Kubelet}.Plan(t.Context(), h.Host)
	outOfTime, cancel := context.WithCancel(t.Context())
	cancel()
	for i := 0; i < len(plan.Changes) && err == nil; i++ {
		err = plan.Changes[i].Apply(outOfTime, &step.Machine{Host: h.Host, Systemd: h})
	}
	if joined, _ := s.Kubelet.Joined(); !joined || result.In(err).Reason != "ContainersLeft" {
		t.Errorf("got %v; joined: %v", err, joined)
	}
}

func TestPodmansContainersDoNotHoldBackAMachineThatIsNoNode(t *testing.T) {
	h, s := machine(t)
	h.WriteFile("/proc/71/comm", "conmon\n")
	expect(t, h.PlanOne(Leave{Kubelet: s.Kubelet}), "ok", "")
}
