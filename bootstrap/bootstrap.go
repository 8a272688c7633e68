// Package bootstrap turns a machine into a node. This file is the list of steps.
package bootstrap

import (
	"os"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// Steps returns the graph for one machine. Reports keep this order, except that a step follows those it needs.
//
// To add a step, write a method of target that returns it, in a file of its own, and list it here.
// steps.NAME in the config, the dry run, `okenode explain` and the manual's reference all follow from this list.
func Steps(h *host.Host, s Settings, inst instance.Instance, shape instance.Shape, see Observers) *step.Graph {
	t := newTarget(h, s, inst, shape, see)
	storage, runtime, join := t.storageStep(), t.runtimeStep(), t.joinStep()
	return s.graph(
		t.slurmStep(storage, runtime, join),
		t.reposStep(),
		t.downloadStep(),
		storage,
		t.tuningStep(),
		t.packagesStep(),
		runtime,
		t.migStep(),
		t.cdiStep(),
		join,
	)
}

// Names returns the steps' names, in their default order.
func Names() []string { return defaultSteps().Names() }

// Catalog returns each step with the reasons that it can give, after an entry for those that any step can have.
func Catalog() []result.Source {
	catalog := []result.Source{{
		Name:    "any step",
		Summary: "Every step plans its changes, applies them, and plans again until nothing is left to do.",
		Reasons: step.RunnerReasons,
	}}
	for _, s := range defaultSteps().Steps() {
		catalog = append(catalog, result.Source{Name: s.Name, Summary: s.Summary, Reasons: s.Reasons})
	}
	return catalog
}

// defaultSteps is the graph for an empty config, on a machine where nothing can be read.
func defaultSteps() *step.Graph {
	return Steps(&host.Host{Root: os.DevNull}, Settings{}, instance.Instance{}, instance.Shape{}, Observers{})
}
