package repos

import (
	"fmt"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/standin/kubelet"
)

const (
	repoDir    = "/etc/yum.repos.d/"
	rpmMirror  = "https://mirror.invalid/el$releasever/kubernetes-1.34"
	retiredRPM = "baseurl=https://objectstorage.invalid/p/S3CRET/n/hpc_limited_availability/b/oke_node_packages/o/el/$releasever/$basearch\n"
	baseOS     = "[ol8_baseos]\nbaseurl=https://yum$ociregion.$ocidomain/repo/OL8/baseos/$basearch/\nenabled=1\n"
)

// repoEdits are files before and after the step. One with no after stays as it is.
var repoEdits = map[string]struct{ file, before, after string }{
	"one section of two":     {"a.repo", baseOS + "\n[oke-node]\n" + retiredRPM + "enabled = 1\n", baseOS + "\n[oke-node]\n" + retiredRPM + "enabled=0\n"},
	"no enabled key":         {"a.repo", "[oke-node] # old\n" + retiredRPM + baseOS, "[oke-node] # old\nenabled=0\n" + retiredRPM + baseOS},
	"a repeated id":          {"a.repo", "[a]\nenabled=0\n" + retiredRPM + baseOS + "[a]\nenabled=yes", "[a]\nenabled=0\n" + retiredRPM + baseOS + "[a]\nenabled=0"},
	"CRLF and BOM":           {"a.repo", crlf("\uFEFF[a]\n" + retiredRPM), crlf("\uFEFF[a]\nenabled=0\n" + retiredRPM)},
	"a key that dnf ignores": {"a.repo", "[a]\nEnabled=0\n" + retiredRPM, "[a]\nenabled=0\nEnabled=0\n" + retiredRPM},
	"a continued enabled":    {"a.repo", "[a]\nenabled=\n  1\n" + retiredRPM, "[a]\nenabled=0\n" + retiredRPM},
	"a stray bracket":        {"a.repo", "[a]]\n" + retiredRPM, "[a]]\nenabled=0\n" + retiredRPM},
	"a list of mirrors":      {"a.repo", "[a]\nmirrorlist=" + retired + "\n", "[a]\nenabled=0\nmirrorlist=" + retired + "\n"},
	"our mirror's old minor": {"a.repo", "[a]\nbaseurl=" + strings.Replace(rpmMirror, "34", "31/", 1), "[a]\nenabled=0\nbaseurl=" + strings.Replace(rpmMirror, "34", "31/", 1)},

	"variables":                  {"a.repo", baseOS, ""},
	"a name that sounds retired": {"oke_node_repo.repo", "[oke_node_repo]\nbaseurl=" + ubuntu + "\n", ""},
	"disabled already":           {"a.repo", "[a]\n" + retiredRPM + "enabled=False\n", ""},
	"a URL that is overwritten":  {"a.repo", "[a]\n" + retiredRPM + "[a]\nbaseurl=" + ubuntu + "\n", ""},
	"a second URL that works":    {"a.repo", "[a]\n" + retiredRPM + "  " + ubuntu + "\n", ""},
	"a comment":                  {"a.repo", baseOS + "#" + retiredRPM + ";" + retiredRPM, ""},
	"a quoted no":                {"a.repo", "[a]\n" + retiredRPM + "enabled=\"0\"\n", ""},
	"a list with a gap, skipped": {"a.repo", "[a]\n" + retiredRPM + "\n " + retired, ""},
	"a backup":                   {"a.repo.osms-backup", "[a]\n" + retiredRPM, ""},
	"a hidden file":              {".a.repo", "[a]\n" + retiredRPM, ""},
	"a file that dnf skips":      {"a.repo", "[a]\n" + retiredRPM + "stray words\n", ""},
}

func oracleLinux(t *testing.T, files map[string]string) (*fakehost.Host, Step) {
	h, s := machine(t, files)
	h.WriteFile("/etc/os-release", "ID=ol\nVERSION_ID=8.10\n")
	h.On("rpm --query", fakehost.Say(""))
	s.Settings.Mirrors = append(s.Settings.Mirrors, strings.Replace(rpmMirror, "1.34", "{minor}", 1))
	return h, s
}

func TestConvergesWithDNF(t *testing.T) {
	fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
		h, s := oracleLinux(t, map[string]string{DNFConfig: "[main]\ngpgcheck=1\n[old]\n" + retiredRPM, repoDir + "a.repo": "[a]\n" + retiredRPM})
		return h, func() step.Planner { return s }
	})
}

func TestDisablesOnlyRetiredSections(t *testing.T) {
	for name, c := range repoEdits {
		t.Run(name, func(t *testing.T) {
			h, s := oracleLinux(t, map[string]string{repoDir + c.file: c.before})
			if res := h.PassOne(s); res.State != result.OK {
				t.Fatalf("%+v", res)
			}
			after, backup := c.after, c.before
			if after == "" {
				after, backup = c.before, ""
			}
			wantFile(t, h, repoDir+c.file, after)
			wantFile(t, h, step.BackupDir+repoDir+c.file, backup)
			h.Unchanged("a second run", func() { h.PassOne(s) })
		})
	}
}

func TestDNFGetsOnlyTheMirrorsThatAreNotApts(t *testing.T) {
	h, s := oracleLinux(t, nil)
	s.Settings.Mirrors, s.Settings.SignedBy = append(s.Settings.Mirrors, "file:///srv/a,b"), "/etc/pki/oke.asc"
	h.PassOne(s)
	wantFile(t, h, repoPath, step.Header+"[okenode-oke]\nname=OKE 1.34\nbaseurl="+rpmMirror+"\n file:///srv/a%2Cb\n"+
		"enabled=1\nskip_if_unavailable=1\nmodule_hotfixes=1\ngpgcheck=1\ngpgkey=file:///etc/pki/oke.asc\n")

	s.Settings.Mirrors = s.Settings.Mirrors[:1]
	if res := h.PassOne(s); res.State != result.OK || h.Exists(repoPath) || h.Exists("/etc/apt") {
		t.Errorf("got %+v and %q", res, h.Tree())
	}
}

func TestACopyOfOurSectionIsAConflict(t *testing.T) {
	h, s := oracleLinux(t, map[string]string{repoDir + "copy.repo": baseOS + "[okenode-oke]\nenabled=0\n"})
	if res := h.PassOne(s); res.State != result.Blocked || res.Reason != "SourceConflict" || !strings.Contains(res.Message, "copy.repo:4") {
		t.Errorf("got %+v", res.Finding)
	}
}

func TestPlanHidesDNFsPasswords(t *testing.T) {
	h, s := oracleLinux(t, map[string]string{repoDir + "a.repo": "[a]\npassword = S3CRET\nproxy_password=S3CRET\n" + retiredRPM})
	if shown := fmt.Sprint(h.PlanOne(s)); strings.Contains(shown, "S3CRET") || !strings.Contains(shown, " password =***\n") {
		t.Error(shown)
	}
}

func TestANodeKeepsItsRepositoryWhileRPMFails(t *testing.T) {
	h, s := oracleLinux(t, nil)
	kubelet.Join(t, h)
	h.On("rpm --query", fakehost.Exit(1, "error: cannot open Packages database in /var/lib/rpm"))
	h.Unchanged("a pass", func() {
		if res := h.PassOne(s); res.State != result.Unknown || !strings.Contains(res.Message, "cannot open Packages") {
			t.Errorf("got %+v", res.Finding)
		}
	})
}

func TestWhatIsNoFileIsPassedOverAndAHugeOneIsRefused(t *testing.T) {
	for name, newMachine := range map[string]func(*testing.T, map[string]string) (*fakehost.Host, Step){dir + "%s.sources": machine, repoDir + "%s.repo": oracleLinux} {
		h, s := newMachine(t, map[string]string{fmt.Sprintf(name, "directory") + "/": "", fmt.Sprintf(name, "large"): strings.Repeat("#", maxFile)})
		h.WriteLink(fmt.Sprintf(name, "dangling"), "/gone")
		if res := h.PassOne(s); res.State != result.OK {
			t.Errorf("got %+v", res.Finding)
		}
		h.WriteFile("/huge", strings.Repeat("#", maxFile+1))
		h.WriteLink(fmt.Sprintf(name, "huge"), "/huge")
		if res := h.PassOne(s); res.State != result.Unknown || res.Message != fmt.Sprintf(name, "huge")+" is over the limit of 256 KiB" {
			t.Errorf("got %+v", res.Finding)
		}
	}
	h, s := machine(t, map[string]string{dir + "a.sources": "URIs:" + strings.Repeat(" u", 100) + "\nSuites:" + strings.Repeat(" s", 51)})
	if res := h.PassOne(s); res.Message != dir+"a.sources is over the limit of 5000 sources" {
		t.Errorf("got %+v", res.Finding)
	}
}
