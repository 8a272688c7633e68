package oke

import (
	"context"
	"os"
	"testing"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/test/fakehost"
)

const (
	stopCRIO    = "systemctl stop " + CRIO
	restartCRIO = "systemctl restart " + CRIO
	registries  = "/etc/containers/registries.conf"
)

// withCRIO is a machine whose CRI-O has run for an hour.
func withCRIO(t *testing.T, c cluster.Settings) (*fakehost.Host, *Step) {
	h, s := machineFor(t, c)
	s.EarlyCRIO = true
	h.Units[CRIO] = host.Unit{Loaded: true, State: "active", ActiveSince: time.Now().Add(-time.Hour)}
	h.WriteFile(CRIODropIn, step.Header)
	if err := os.Chtimes(h.Path(CRIODropIn), time.Time{}, time.Now().Add(-2*time.Hour)); err != nil {
		t.Fatal(err)
	}
	return h, s
}

func TestTheJoinStopsCRIOOnlyIfItWouldMissASetting(t *testing.T) {
	_, c := controlPlane(t)
	for name, each := range map[string]struct {
		prepare func(*fakehost.Host, *Step)
		stops   int
	}{
		"nothing":          {func(*fakehost.Host, *Step) {}, 0},
		"a flag":           {func(_ *fakehost.Host, s *Step) { s.Settings.CrioExtraArgs = "--root /a" }, 1},
		"a hook":           {func(_ *fakehost.Host, s *Step) { s.Hooks = hooks }, 1},
		"an edit":          {func(h *fakehost.Host, _ *Step) { h.WriteFile(registries, "edited") }, 1},
		"not ours to keep": {func(_ *fakehost.Host, s *Step) { s.EarlyCRIO = false }, 1},
	} {
		h, s := withCRIO(t, c)
		each.prepare(h, s)
		expect(t, h.PassOne(s), "ok", "")
		if len(h.Called(stopCRIO)) != each.stops || len(h.Called(restartCRIO)) > 0 || h.Exists(crioKeptFile.Path) {
			t.Errorf("%s: calls %q", name, h.Calls)
		}
	}
}

func TestAJoinBesideCRIOConverges(t *testing.T) {
	_, c := controlPlane(t)
	fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
		h, s := withCRIO(t, c)
		return h, func() step.Planner { return new(*s) }
	})
}

func TestCRIOIsRestartedOnceForWhatTheBootstrapWrites(t *testing.T) {
	_, c := controlPlane(t)
	for _, crashes := range []bool{false, true} {
		h, s := withCRIO(t, c)
		ctx, crash := context.WithCancel(t.Context())
		h.On(bootstrap, func(argv []string) (string, error) {
			h.WriteFile(registries, "Oracle's")
			out, _ := joins(t, h)(argv)
			if crashes {
				crash()
			}
			return out, ctx.Err()
		})
		h.Runner(step.Step{Name: "join", Planner: s}).Pass(ctx)
		crash()
		expect(t, h.PassOne(s), "ok", "")
		h.WriteFile(registries, "a later edit")
		h.Unchanged("a second run", func() { h.PassOne(s) })
		if len(h.Called(restartCRIO)) != 1 || len(h.Called(bootstrap)) != 1 {
			t.Errorf("with a crash: %v; calls %q", crashes, h.Calls)
		}
	}
}

func TestCRIOIsRestartedOnlyForADropInThatChangesItsStart(t *testing.T) {
	_, c := controlPlane(t)
	for dropIn, restarts := range map[string]int{
		"[Service]\nEnvironment=\"CRIO_EXTRA_ARGS=--root /a\"\n": 1,
		"[Service]\nEnvironment=A= B=1\n":                        1,
		"[Service]\nLimitMEMLOCK=infinity\n":                     1,
		"[Service\n":                                             1,
		"[Service]\nEnvironment=\"CRIO_EXTRA_ARGS=\"\n":          0,
		"[Unit]\nAfter=oke.service\n":                            0,
	} {
		h, s := withCRIO(t, c)
		h.On(bootstrap, func(argv []string) (string, error) {
			h.WriteFile(crioUnitDropIns+"/00-extra-args.conf", dropIn)
			return joins(t, h)(argv)
		})
		expect(t, h.PassOne(s), "ok", "")
		if len(h.Called(restartCRIO)) != restarts {
			t.Errorf("%q: calls %q", dropIn, h.Calls)
		}
	}
}

func TestSystemdIsReloadedIfTheBootstrapHasNotDoneThat(t *testing.T) {
	h, s := machine(t)
	h.On(bootstrap, func(argv []string) (string, error) {
		h.WriteFile(step.UnitDir+"/kubelet.service.d/00-default.conf", "[Service]\n")
		return joins(t, h)(argv)
	})
	expect(t, h.PassOne(s), "ok", "")
	if last := h.Calls[len(h.Calls)-1]; last != "systemctl daemon-reload" {
		t.Errorf("calls %q", h.Calls)
	}
}
