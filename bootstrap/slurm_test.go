package bootstrap

import (
	"testing"

	"okenode/bootstrap/slurm"
	"okenode/probes/instance"
	"okenode/test/fakehost"
)

// Otherwise a node whose jobs use the disks that storage.wipe names would never be drained.
func TestTheHandOverKnowsWhyStorageWaitsForJobs(t *testing.T) {
	var settings Settings
	settings.Slurm.HandOver = true
	graph := Steps(fakehost.New(t, nil).Host, settings, instance.Instance{}, instance.Shape{}, Observers{})
	var got string
	for _, s := range graph.Steps() {
		if planner, ok := s.Planner.(*slurm.Step); ok {
			got = planner.DiskInUse.Code
		}
	}
	if got != "DiskInUse" {
		t.Errorf("got %q", got)
	}
}
