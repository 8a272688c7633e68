package console_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"okenode/agent/console"
	"okenode/agent/report"
	"okenode/probes/result"
)

func TestWhatIsWrittenIsReadBackAmongOtherLines(t *testing.T) {
	device := filepath.Join(t.TempDir(), "console")
	if err := os.WriteFile(device, []byte("[  OK  ] Started okenode.service\r\ngpu1 login: "), 0o600); err != nil {
		t.Fatal(err)
	}
	blocked := result.Result{Name: "storage", Finding: result.Blocked.Because(result.Reason{Code: "DiskHasData"}, "nvme0: ext4")}
	console.Write(device, report.Describe(blocked)+console.BeforeRemedy+"Adopt it.")
	text, _ := os.ReadFile(device)
	got := console.Read(string(text)).Problems
	if len(got) != 1 || report.Describe(got[0]) != report.Describe(blocked) || got[0].Remedy != "Adopt it." {
		t.Errorf("got %+v from %q", got, text)
	}
}

func TestAFailedInstallIsAProblemUntilADaemonStarts(t *testing.T) {
	const failed = "[  20.1] sh[812]: okenode-install: cannot download the package; trying again\r\n"
	problems := console.Read(failed + failed).Problems
	if len(problems) != 1 || problems[0].Message != "cannot download the package; trying again" {
		t.Errorf("the problems are %+v", problems)
	}
	if problems := console.Read(failed + "okenode: " + console.Started).Problems; len(problems) > 0 {
		t.Errorf("after a start, the problems are %+v", problems)
	}
}

func TestOnlyTheProblemsThatStillStandAreKept(t *testing.T) {
	const slurm, join = "slurm blocked (SlurmActive): slurmd is active", "join waiting (NotAuthorized): 403"
	ready := report.Report{Phase: report.Ready, Node: "10.0.0.1"}.Line()
	for want, lines := range map[string][]string{
		"SlurmActive NotAuthorized": {slurm, join, "join running: bootstrap", "error: not a result"},
		"NotAuthorized":             {slurm, "slurm ok", join},
		"APIPortClosed":             {slurm, console.Started, join, "join failed (APIPortClosed): no route"},
		"":                          {slurm, join, ready},
	} {
		var reasons []string
		for _, res := range console.Read("okenode: " + strings.Join(lines, "\r\nokenode: ")).Problems {
			reasons = append(reasons, res.Reason)
		}
		if got := strings.Join(reasons, " "); got != want {
			t.Errorf("%q leave %q, want %q", lines, got, want)
		}
	}
}
