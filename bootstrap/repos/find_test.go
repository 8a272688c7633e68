package repos

import (
	"context"
	"reflect"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/standin/kubelet"
)

const plainMirror = "http://mirror.invalid/oke"

var managers = map[string]func(*testing.T, map[string]string) (*fakehost.Host, Step){SourcePath: machine, repoPath: oracleLinux}

// defaults are the settings of a config that has no repos section. The step uses no network.
func defaults() Settings {
	field, _ := reflect.TypeFor[Settings]().FieldByName("Mirrors")
	return Settings{Mirrors: []string{field.Tag.Get("default")}, Region: "eu-frankfurt-1"}
}

func TestAnUnsignedHTTPMirrorMustBeAskedFor(t *testing.T) {
	for definition, newMachine := range managers {
		for _, c := range []struct {
			settings Settings
			used     bool
		}{
			{Settings{Mirrors: []string{mirror, plainMirror}}, false},
			{Settings{Mirrors: []string{mirror, "HTTP://mirror.invalid/oke"}}, false},
			{Settings{Mirrors: []string{mirror, plainMirror}, SignedBy: "/etc/oke.asc"}, true},
			{Settings{Mirrors: []string{mirror, plainMirror}, AllowUnsignedHTTP: true}, true},
		} {
			h, s := newMachine(t, nil)
			s.Settings = c.settings
			res := h.PassOne(s)
			blocked := res.State == result.Blocked && res.Reason == "UnsignedHTTPMirror" &&
				strings.HasPrefix(res.Message, "repos.mirrors[1]: ") && strings.Contains(res.Remedy, "repos.allowUnsignedHTTP")
			if blocked == c.used || strings.Contains(h.Text(definition), plainMirror) != c.used {
				t.Errorf("%+v: got %+v and %q", c.settings, res.Finding, h.Text(definition))
			}
		}
	}
}

func TestANodeLosesAnUnsignedHTTPMirrorAndOnlyWarnsUntilItMustInstall(t *testing.T) {
	for definition, newMachine := range managers {
		h, s := newMachine(t, map[string]string{"/var/lib/dpkg/status": installedNode})
		h.On("rpm --query", fakehost.Say("oci-oke-node-all-1.34.2-1\n"))
		s.Settings = Settings{Mirrors: []string{plainMirror}, AllowUnsignedHTTP: true}
		h.PassOne(s)
		kubelet.Join(t, h)

		s.Settings.AllowUnsignedHTTP = false
		res := h.PassOne(s)
		if res.State != result.Warning || res.Reason != "UnsignedHTTPMirror" || h.Exists(definition) {
			t.Errorf("got %+v and %q", res.Finding, h.Text(definition))
		}

		s.Version = "1.35.0"
		request := upgrade.Request{Versioned: host.V1, To: s.Version}
		if err := upgrade.RequestFile.Save(&step.Machine{Host: h.Host}, request); err != nil {
			t.Fatal(err)
		}
		if res := h.PassOne(s); res.State != result.Blocked || res.Reason != "UnsignedHTTPMirror" {
			t.Errorf("an upgrade got %+v", res.Finding)
		}
	}
}

func TestPlainOracleLinuxGetsOraclesRepositoryOfItsRegion(t *testing.T) {
	const older = "[oke-packages]\nbaseurl=https://a.invalid/b/okn-repositories/o/prod/yum/kubernetes/1.33/os/8/x86_64\n"
	h, s := oracleLinux(t, map[string]string{osManagementIgnored: "site.repo", repoDir + "oke-packages.repo": older})
	s.Settings = defaults()
	h.PassOne(s)
	const want = "\nbaseurl=https://odx-oke.objectstorage.eu-frankfurt-1.oci.customer-oci.com" +
		"/n/odx-oke/b/okn-repositories/o/prod/yum/kubernetes/1.34/os/$releasever/$basearch\nenabled=1\n"
	if got := h.Text(repoPath); !strings.Contains(got, want) {
		t.Errorf("got %s", got)
	}
	wantFile(t, h, osManagementIgnored, "site.repo\nokenode-oke.repo\n")
	if got := h.Text(repoDir + "oke-packages.repo"); !strings.Contains(got, "enabled=0") {
		t.Errorf("the repository of another minor is still on: %s", got)
	}

	h.WriteProgram("/usr/bin/oke", "/usr/bin/kubelet", "/usr/bin/crio")
	h.Unchanged("a pass after the install", func() { h.PassOne(s) })
}

func TestWhenTheImagesOwnSoftwareIsUsed(t *testing.T) {
	const (
		status    = "/var/lib/dpkg/status"
		canonical = "Package: oke-meta\nStatus: install ok installed\nVersion: 1.34.2-oke1.34.0~22.04\n"
	)
	all := []string{"/usr/bin/oke", "/usr/bin/kubelet", "/usr/bin/crio"}
	own, nowhere := Settings{Mirrors: []string{mirror}}, Settings{Mirrors: defaults().Mirrors}
	for name, c := range map[string]struct {
		definition string
		files      map[string]string
		programs   []string
		settings   Settings
		want       bool
	}{
		"plain Ubuntu":                   {SourcePath, nil, nil, defaults(), false},
		"Canonical's image":              {SourcePath, map[string]string{status: canonical}, all, defaults(), true},
		"Canonical's image and a mirror": {SourcePath, map[string]string{status: canonical, SourcePath: "#"}, all, own, true},
		"a site's Ubuntu image":          {SourcePath, nil, all, defaults(), true},
		"a site's image and a mirror":    {SourcePath, nil, all, own, false},
		"kubelet alone":                  {SourcePath, nil, all[1:2], defaults(), false},
		"Oracle's package":               {SourcePath, map[string]string{status: installedNode}, all, defaults(), false},
		"our install, cut short":         {SourcePath, map[string]string{SourcePath: "#"}, all, defaults(), false},
		"Oracle's image":                 {repoPath, nil, all, defaults(), true},
		"Oracle's image and a mirror":    {repoPath, nil, all, own, false},
		"Oracle Linux in no region":      {repoPath, nil, nil, nowhere, true},
	} {
		h, s := managers[c.definition](t, c.files)
		h.WriteProgram(c.programs...)
		s.Settings = c.settings
		res := h.PassOne(s)
		if got := s.Settings.ImageOnly(h.Host); got != c.want || h.Exists(c.definition) == c.want || res.State != result.OK {
			t.Errorf("%s: got %v, %+v and %q", name, got, res.Finding, h.Text(c.definition))
		}
	}
}

func TestAnUnsignedHTTPInstallSourceIsDisabledUntilItIsAllowed(t *testing.T) {
	for source, unsigned := range map[string]bool{
		line("http://mirror.invalid/okenode"):                                true,
		line("http://ci:S3CRET@mirror.invalid/okenode"):                      true,
		line("https://mirror.invalid/okenode"):                               false,
		"deb [signed-by=/a.asc] http://mirror.invalid/okenode stable main\n": false,
	} {
		h, s := machine(t, map[string]string{InstallSourcePath: source})
		enabled := func() bool { return len(parseSources(InstallSourcePath, h.Text(InstallSourcePath)).entries) > 0 }
		res := h.PassOne(s)
		warns := res.State == result.Warning && res.Reason == "UnsignedHTTPMirror"
		if warns != unsigned || enabled() == unsigned {
			t.Errorf("%s: got %+v and %q", source, res.Finding, h.Text(InstallSourcePath))
		}
		wantNoLeak(t, h)
		h.Unchanged("a second pass", func() { h.PassOne(s) })

		s.Settings.AllowUnsignedHTTP = true
		if res := h.PassOne(s); res.State != result.OK || !enabled() {
			t.Errorf("%s, once allowed: got %+v and %q", source, res.Finding, h.Text(InstallSourcePath))
		}
	}
}

func TestABlockedMachineStillLosesItsExposedSource(t *testing.T) {
	const exposed = "http://ci:S3CRET@mirror.invalid/oke"
	for definition, newMachine := range managers {
		h, s := newMachine(t, map[string]string{definition: step.Header + stanza(exposed)})
		s.Settings.Mirrors = []string{exposed}
		observer := h.Runner(step.Step{Name: "repos", Mode: step.Observe, Planner: s})
		var observed, planned result.Result
		h.Unchanged("looking", func() { observed, planned = observer.Pass(t.Context())[0], h.PlanOne(s) })
		for _, res := range []result.Result{observed, planned, h.PassOne(s)} {
			if res.State != result.Blocked || res.Reason != "UnsignedHTTPMirror" {
				t.Errorf("got %+v", res.Finding)
			}
		}
		if h.Exists(definition) {
			t.Errorf("%s is still there", definition)
		}
		wantNoLeak(t, h)
	}
}

func TestWhatOkenodeInstalledIsNotTheImagesAfterALeave(t *testing.T) {
	for definition, newMachine := range managers {
		h, s := newMachine(t, nil)
		s.Settings = defaults()
		h.PassOne(s)
		if err := RecordInstall(&step.Machine{Host: h.Host}); err != nil {
			t.Fatal(err)
		}
		h.WriteProgram("/usr/bin/oke", "/usr/bin/kubelet", "/usr/bin/crio")
		h.PassOne(step.PlanFunc(func(_ context.Context, h *host.Host) (plan step.Plan, err error) {
			err = plan.Undo(h)
			return plan, err
		}))
		if h.Exists(definition) {
			t.Fatalf("the leave has left %s", definition)
		}
		if h.PassOne(s); s.Settings.ImageOnly(h.Host) || !h.Exists(definition) {
			t.Errorf("the next join has no %s", definition)
		}
	}
}
