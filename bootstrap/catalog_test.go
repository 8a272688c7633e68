package bootstrap

import (
	"slices"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/instance"
	"okenode/test/fakehost"
)

func TestTheCatalogDescribesEveryStep(t *testing.T) {
	var names []string
	for _, source := range Catalog() {
		names = append(names, source.Name)
		if !strings.HasSuffix(source.Summary, ".") {
			t.Errorf("%s: the summary %q is not a sentence", source.Name, source.Summary)
		}
		seen := map[string]bool{}
		for _, reason := range source.Reasons {
			if seen[reason.Code] {
				t.Errorf("%s lists %s twice", source.Name, reason.Code)
			}
			seen[reason.Code] = true
		}
	}
	if want := append([]string{"any step"}, Names()...); !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}
}

func TestTheGateRunsOnlyTheGPUStepsAndTheRuntimeInTheirConfiguredModes(t *testing.T) {
	settings := Settings{Steps: map[string]step.Mode{"cdi": step.Observe, "runtime": step.Off}}
	settings.Slurm.HandOver = true
	graph, err := GateSteps(fakehost.New(t, nil).Host, settings, instance.Instance{}, instance.Shape{})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, s := range graph.Steps() {
		got = append(got, s.Name+"<"+strings.Join(s.Needs, ",")+"="+string(s.Mode))
	}
	if want := []string{"mig<=", "cdi<mig=observe", "runtime<=off"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
