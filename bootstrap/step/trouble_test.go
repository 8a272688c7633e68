package step_test

import (
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/test/fakehost"
)

func TestFullOrReadOnlyDiskIsNamedAndLosesNothing(t *testing.T) {
	fakehost.WithOwnMounts(t, func(t *testing.T) {
		for cause, spoil := range fakehost.DiskTroubles {
			for _, dir := range []string{"/etc", host.StateDir} {
				h := fakehost.New(t, map[string]string{"/etc/fstab": "theirs"})
				disk, edit := h.SmallDisk(dir), files(step.File{Path: "/etc/fstab", Content: "ours"})
				spoil(disk)
				res := h.PassOne(edit)
				if res.Reason != "ChangeFailed" || !strings.Contains(res.Message, cause) || !strings.Contains(res.Remedy, "the step can go on") {
					t.Errorf("%s in %s gives %+v", cause, dir, res.Finding)
				}
				if left, _ := h.List("/etc"); len(left) != 1 || h.Text("/etc/fstab") != "theirs" {
					t.Errorf("%s in %s leaves %q, with %q", cause, dir, left, h.Text("/etc/fstab"))
				}
				disk.Mend()
				expect(t, h.Pass(named("a", edit)), "ok 0")
				if undone(t, h, ""); h.Text("/etc/fstab") != "theirs" {
					t.Errorf("after %s in %s, undoing gives %q", cause, dir, h.Text("/etc/fstab"))
				}
			}
		}
	})
}

func TestProgramThatMeetsAFullDiskGetsTheSameRemedy(t *testing.T) {
	err := &host.ExitError{Program: "cp", Status: "exit status 1", Output: "cp: error writing 'layer': No space left on device"}
	if res := fakehost.New(t, nil).PassOne(failing(err)); !strings.Contains(res.Remedy, "`df -i`") {
		t.Errorf("got %+v", res.Finding)
	}
}

func TestDamagedLedgerUndoesWhatIsOursAndNamesTheRest(t *testing.T) {
	for _, damage := range []string{"", "\x00\x00\x00", "{}", "null", `{"version":1}`, `{"version":1,"path":7}`} {
		h := fakehost.New(t, map[string]string{"/etc/fstab": "theirs"})
		expect(t, h.Pass(named("a", files(step.File{Path: "/etc/fstab", Content: "edited"}, step.File{Path: dropIn, Content: own}))), "ok 0")
		h.WriteFile(step.LedgerPath, damage)
		undone(t, h, "it was once "+step.BackupDir+"/etc/fstab")
		if h.Exists(dropIn) || h.Text("/etc/fstab") != "edited" || h.Text(step.BackupDir+"/etc/fstab") != "theirs" {
			t.Errorf("%q leaves %q", damage, h.Tree())
		}
	}
}
