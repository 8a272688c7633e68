package slurm

import "testing"

func TestDamagedRecordStopsTheHandOverUntilItIsRemoved(t *testing.T) {
	m := newMachine(t)
	m.queue = training
	m.pass("waiting SlurmJobsRunning")
	m.queue = ""
	m.WriteFile(recordPath, "\x00\x00\x00")
	m.Unchanged("the pass", func() { m.pass("unknown CannotPlan", recordPath+" is damaged; remove it") })
	m.Remove(recordPath)
	m.pass("ok")
	m.stands("inactive disabled IDLE+DRAIN " + ourReason)
}
