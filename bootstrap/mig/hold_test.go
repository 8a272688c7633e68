package mig

import (
	"testing"

	"okenode/probes/gpu/layout"
	"okenode/probes/result"
)

func named(name string, state result.State, reason, message string) result.Result {
	return result.Result{Name: name, Finding: result.Finding{State: state, Reason: reason, Message: message}}
}

func TestTheHoldLastsFromTheRequestUntilTheStepPasses(t *testing.T) {
	for _, c := range []struct {
		label          string
		step           result.State
		cordoned, want bool
	}{
		{pending, result.Waiting, false, true},
		{success, result.Running, true, true}, // the device plugin has yet to offer the new devices
		{success, result.Running, false, false},
		{success, result.OK, true, false},
		{pending, result.Skipped, true, false},
	} {
		labels := map[string]string{layout.StateLabel: c.label}
		if NeedsEmptyNode(false, labels, named("mig", c.step, "", ""), c.cordoned) != c.want {
			t.Errorf("%+v: got the opposite", c)
		}
	}
}

func TestAStepThatWaitedForTheGPUsHasWorkLeftOnceTheyAnswer(t *testing.T) {
	driver := named("gpu.driver", result.OK, "", "")
	for name, c := range map[string]struct {
		reason string
		checks []result.Result
		want   bool
	}{
		"the driver has come": {"DriverNotLoaded", []result.Result{driver}, true},
		"no driver yet":       {"DriverNotLoaded", []result.Result{named("gpu.driver", result.Waiting, "", "")}, false},
		"a GPU is lost":       {"GPUsUnwell", []result.Result{named("gpu.count", result.Failed, "GPULost", ""), driver}, false},
		"the count is off":    {"GPUsUnwell", []result.Result{named("gpu.count", result.Skipped, "CheckOff", ""), driver}, false},
		"another check fails": {"Paused", []result.Result{driver, named("gpu.ecc", result.Failed, "", "")}, true},
		"its change failed":   {"ChangeFailed", nil, true},
		"it is not ours":      {"NotOurs", []result.Result{driver}, false},
	} {
		if HasWorkLeft(named("cdi", result.Skipped, c.reason, ""), c.checks) != c.want {
			t.Errorf("%s: got the opposite", name)
		}
	}
}

func TestOnlyWhatAStepCanActOnIsRelevant(t *testing.T) {
	for name, c := range map[string]struct {
		before, after result.Result
		replan        bool
	}{
		"a new driver":      {named("gpu.driver", result.OK, "", "570"), named("gpu.driver", result.OK, "", "580"), true},
		"a lost GPU":        {named("gpu.count", result.OK, "", "8"), named("gpu.count", result.Failed, "GPULost", ""), true},
		"a fault's details": {named("gpu.count", result.Failed, "GPULost", "1"), named("gpu.count", result.Failed, "GPULost", "2"), false},
		"heat":              {named("gpu.thermal", result.OK, "", ""), named("gpu.thermal", result.Warning, "Hot", ""), false},
	} {
		if changed := Relevant([]result.Result{c.before}) != Relevant([]result.Result{c.after}); changed != c.replan {
			t.Errorf("%s: got the opposite", name)
		}
	}
}
