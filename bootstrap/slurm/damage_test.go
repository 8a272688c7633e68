package slurm

import "testing"

func TestDamagedRecordStopsTheHandOverUntilItIsRemoved(t *testing.T) {
	m := newMachine(t)
	m.queue = training
	m.pass("waiting SlurmJobsRunning")
	m.queue = ""
	m.WriteFile(recordFile.Path, "\x00\x00\x00")
	m.Unchanged("the pass", func() { m.pass("unknown CannotPlan", recordFile.Path+" is damaged; remove it") })
	m.Remove(recordFile.Path)
	m.pass("ok")
	m.stands("inactive disabled IDLE+DRAIN " + ourReason)
}
