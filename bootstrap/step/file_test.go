package step_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/test/fakehost"
)

func files(want ...step.File) planner {
	return func(h *host.Host) (plan step.Plan, err error) {
		_, err = plan.Ensure(h, want...)
		return plan, err
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFileIsMadeSoWithABackup(t *testing.T) {
	const backup = step.BackupDir + "/etc/a"
	for name, c := range map[string]struct {
		file                        step.File
		summary, diff, want, backup string
	}{
		"new":     {step.File{Path: "/etc/d/e/b", Content: "new\n"}, "write /etc/d/e/b", "+new\n", "-rw-r--r-- new\n", ""},
		"edited":  {step.File{Path: "/etc/a", Content: "new\n"}, "edit /etc/a", "-old\n+new\n", "-rwxr-x--- new\n", "-rw------- old\n"},
		"removed": {step.File{Path: "/etc/a"}, "remove /etc/a", "-old\n", "", "-rw------- old\n"},
		"secret":  {step.File{Path: "/etc/a", Content: "new\n", Secret: true}, "edit /etc/a", "", "-rw------- new\n", "-rw------- old\n"},
	} {
		t.Run(name, func(t *testing.T) {
			h := fakehost.New(t, map[string]string{"/etc/a": "old\n"})
			must(t, os.Chmod(h.Path("/etc/a"), 0o750))
			c.file.Why = "why"
			change := h.PlanOne(files(c.file)).Changes[0]
			if change.Summary != c.summary+": why" || !strings.HasSuffix(change.Diff, c.diff) || c.file.Secret != (change.Diff == "") {
				t.Errorf("planned %+v", change)
			}
			expect(t, h.Pass(named("a", files(c.file))), "ok 0")
			if tree := h.Tree(); tree[c.file.Path] != c.want || tree[backup] != c.backup {
				t.Errorf("file %q, backup %q", tree[c.file.Path], tree[backup])
			}
		})
	}
}

func TestLaterBackupsKeepTheFirst(t *testing.T) {
	h := fakehost.New(t, nil)
	for _, edit := range []string{"first", "second", "first", "second"} {
		h.WriteFile("/etc/a", edit)
		expect(t, h.Pass(named("a", files(step.File{Path: "/etc/a", Content: "ours"}))), "ok 0")
	}
	var got []string
	for _, backup := range h.Glob(step.BackupDir + "/etc/a*") {
		got = append(got, h.Text(backup))
	}
	if !slices.Equal(got, []string{"first", "second"}) {
		t.Errorf("backups hold %q", got)
	}
}

func TestFileIsLeftAloneIfItsBackupFails(t *testing.T) {
	h := fakehost.New(t, map[string]string{"/etc/a": "old", step.BackupDir: "not a directory"})
	h.Unchanged("an edit without a backup", func() {
		expect(t, h.Pass(named("a", files(step.File{Path: "/etc/a", Content: "new"}))), "failed ChangeFailed 1")
	})
}

func TestLinkedFileIsEditedWhereItLies(t *testing.T) {
	h := fakehost.New(t, map[string]string{"/srv/a": "old"})
	h.WriteLink("/etc/a", "/srv/a")
	expect(t, h.Pass(named("a", files(step.File{Path: "/etc/a", Content: "new"}))), "ok 0")
	if h.Link("/etc/a") != "/srv/a" || h.Text("/srv/a") != "new" {
		t.Error(h.Tree())
	}
}

func TestEditSinceThePlanIsNotOverwritten(t *testing.T) {
	h := fakehost.New(t, map[string]string{"/etc/a": "old"})
	change, err := step.File{Path: "/etc/a", Content: "ours"}.Change(h.Host)
	must(t, err)
	h.WriteFile("/etc/a", "theirs")
	err = change.Apply(t.Context(), &step.Machine{Host: h.Host, Systemd: h})
	if err == nil || err.Error() != "/etc/a has changed since it was planned" || h.Text("/etc/a") != "theirs" {
		t.Errorf("%v, and the file holds %q", err, h.Text("/etc/a"))
	}
}

func TestNoTemporaryFileAppearsInADropInDirectory(t *testing.T) {
	const dir = "/etc/crio/crio.conf.d/"
	h := fakehost.New(t, map[string]string{dir: ""})
	watch, err := syscall.InotifyInit1(syscall.IN_NONBLOCK)
	must(t, err)
	defer func() { must(t, syscall.Close(watch)) }()
	_, err = syscall.InotifyAddWatch(watch, h.Path(dir), syscall.IN_CREATE|syscall.IN_MODIFY)
	must(t, err)
	expect(t, h.Pass(named("a", files(step.File{Path: dir + "a.conf", Content: "new"}))), "ok 0")
	events := make([]byte, 4096)
	if n, _ := syscall.Read(watch, events); n > 0 {
		t.Errorf("a file was written in place: %q", bytes.Trim(events[:n], "\x00"))
	}
	if left := h.Glob("/etc/crio/*"); len(left) != 1 {
		t.Errorf("left behind: %q", left)
	}
}

func TestFilesAndLinksConverge(t *testing.T) {
	fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
		h := fakehost.New(t, map[string]string{"/etc/a": "old", "/etc/b": "old", "/etc/link": "old"})
		return h, func() step.Planner {
			return planner(func(h *host.Host) (step.Plan, error) {
				plan, err := files(step.File{Path: "/etc/a", Content: "new"}, step.File{Path: "/etc/b"}, step.File{Path: "/etc/c/d", Content: "new"})(h)
				plan.Link(h, "/etc/link", "/etc/a", "why")
				return plan, err
			})
		}
	})
}

func TestEnvLineEscapesWhatSystemdWouldInterpret(t *testing.T) {
	if got, want := step.EnvLine("A", "a \"b\" $c `d` \\"), "A=\"a \\\"b\\\" \\$c \\`d\\` \\\\\"\n"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestProxyURLIsCheckedWithoutBeingQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"proxy:3128": "http://proxy:3128", "https://u:hunter2@proxy/": "https://u:hunter2@proxy/",
		"ftp://u:hunter2@proxy": "", "http://u:hunter2@proxy/path": "", "http://u:hunter2\"@proxy": "", "http://u:hunter2@proxy\n": "", "": "",
	} {
		got, err := step.ParseProxyURL(text)
		if got != want || (err != nil) != (want == "") || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}
