package mig

import (
	"testing"

	"okenode/probes/gpu"
	specs "okenode/probes/gpu/cdi"
	"okenode/probes/gpu/layout"
)

func TestChangeThatCannotBeRecordedLeavesTheGPUsAndTheirSpec(t *testing.T) {
	onTwo(t, "", func(t *testing.T, m *machine) {
		m.ask("all-1g.10gb", "ok", sevens)
		m.Remove(gpu.ChangePauseFile.Path)
		m.WriteFile(gpu.ChangePauseFile.Path+"/", "")
		if m.ask("all-3g.40gb", "failed ChangeFailed", gpu.ChangePauseFile.Path); !m.Exists(specs.DefaultPath) {
			t.Error("the spec is gone")
		}
		m.Remove(gpu.ChangePauseFile.Path)
		m.pass("ok", halves)
		m.has(halves, success)
	})
}

func TestDamagedFilesAreMadeAnewAndTheLayoutStays(t *testing.T) {
	onTwo(t, "", func(t *testing.T, m *machine) {
		m.ask("all-1g.10gb", "ok", sevens)
		for _, name := range []string{progressFile.Path, reachedFile.Path, requestFile.Path, gpu.ChangePauseFile.Path} {
			m.WriteFile(name, "\x00\x00\x00")
		}
		m.see(m.follower())
		m.pass("ok", sevens)
		m.has(sevens, success)
		if m.WriteFile(requestFile.Path, "{"); m.step(nil).Standing(t.Context(), m.Host.Host).Config != "all-1g.10gb" {
			t.Error("without its copy of the label, a boot would not bring back the last layout")
		}
	})
}

func TestLabelsThatCannotBeStoredAreToldOnceAndTriedAgain(t *testing.T) {
	m := newMachine(t, 1, "")
	f := m.follower()
	m.set(layout.ConfigLabel, "all-enabled")
	m.WriteFile(requestFile.Path+"/", "")
	if _, err := f.Follow(m.labels()); err == nil {
		t.Error("the failure is not told")
	}
	m.see(f)
	m.Remove(requestFile.Path)
	if m.see(f) || m.step(nil).Standing(t.Context(), m.Host.Host).Config != "all-enabled" {
		t.Errorf("it is news again, or %s holds %q", requestFile.Path, m.Text(requestFile.Path))
	}
}
