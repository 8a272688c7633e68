package report_test

import (
	"strings"
	"testing"
	"time"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes/result"
)

func found(name string, state result.State, reason, message, remedy string) result.Result {
	return result.Result{Name: name, Finding: result.Finding{State: state, Reason: reason, Message: message, Remedy: remedy}}
}

func passing(names ...string) []result.Result {
	var all []result.Result
	for _, name := range names {
		all = append(all, found(name, result.OK, "", name+" is fine", ""))
	}
	return all
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func wantStart(t *testing.T, got, want string) {
	t.Helper()
	if !strings.HasPrefix(got, want) {
		t.Errorf("got\n%s\nwhich should start with\n%s", got, want)
	}
}

func sickNode() report.Report {
	down := found("rdma.link", result.Failed, "PortDown", "a port is down", "Look at it.")
	down.Devices, down.Others = []string{"mlx5_5"}, map[string]result.State{"mlx5_0": result.Warning}
	r := report.New(passing("repos", "join"), append(passing("gpu.driver", "disk.array"),
		found("gpu.thermal", result.Warning, "Hot", "a GPU is hot", ""),
		found("gpu.count", result.Failed, "GPULost", "a GPU is gone", "Reboot."),
		result.Result{Name: "gpu.ecc", Finding: result.NotChecked("gpu.count")},
		found("gpu.fabric", result.Skipped, "NoFabric", "no NVSwitch", ""),
		down,
		found("oci.maintenance", result.Skipped, "NotOCI", "there is no API", ""),
	))
	r.Phase, r.Node, r.GPUs = report.Unhealthy, "n1", []result.Device{{ID: "0000:0f:00.0"}}
	return r
}

func TestStatusLeadsWithTheCauseAndFoldsWhatPasses(t *testing.T) {
	wantText(t, sickNode().StatusText(false), `Phase     Unhealthy
Cause     gpu.count failed (GPULost): a GPU is gone
Next      Reboot.
          `+"`okenode explain GPULost`"+` says more.
Cordon    off, so the node takes new pods
Machine   n1

ALSO             STATE
rdma.link        failed   PortDown: a port is down
                          Devices: mlx5_5; also mlx5_0 (warning)
                          Remedy: Look at it.
gpu.thermal      warning  Hot: a GPU is hot

steps     2 ok
gpu       1 failed, 1 warning, 1 ok, 1 not fully checked (see gpu.count), 1 skipped (gpu.fabric)
disk      1 ok
rdma      1 failed
oci       skipped: there is no API

--verbose shows every result, with a column for each GPU and port.
`)
}

func TestVerboseStatusHasTheSameStartAndEveryResult(t *testing.T) {
	r := sickNode()
	text := r.StatusText(true)
	wantStart(t, text, "Phase     Unhealthy\nCause     gpu.count failed")
	for _, res := range r.All() {
		if !strings.Contains(text, "\n"+res.Name+" ") {
			t.Errorf("%s has no row in\n%s", res.Name, text)
		}
	}
}

func TestStatusGivesAsCauseOnlyWhatAccountsForThePhase(t *testing.T) {
	hot := found("gpu.thermal", result.Warning, "Hot", "a GPU is hot", "Cool it.")
	outage := found("cluster.node", result.Unknown, "APIUnreachable", "no answer", "")
	hung := found("gpu.driver", result.Unknown, "NVMLTimeout", "it hangs", "Reboot.")
	for name, c := range map[string]struct {
		report report.Report
		want   string
	}{
		"healthy": {
			report.Report{Phase: report.Ready, Checks: passing("gpu.count")},
			"Phase     Ready\nNext      Nothing needs doing.\n",
		},
		"ready with a warning": {
			report.Report{Phase: report.Ready, Checks: []result.Result{hot}},
			"Phase     Ready\nAttention gpu.thermal warning (Hot): a GPU is hot\nNext      Cool it.\n",
		},
		"joining with a warning": {
			report.Report{Phase: report.Joining, Checks: []result.Result{hot}},
			"Phase     Joining\nNext      The daemon goes on by itself",
		},
		"held during an outage": {
			report.Report{Phase: report.Held, Checks: []result.Result{outage, hung}, Holds: lifecycle.Holds{{Owner: hung.Name}}},
			"Phase     Held\nCause     gpu.driver unknown (NVMLTimeout): it hangs\nNext      Reboot.\n",
		},
		"a kept cordon": {
			report.Report{Phase: report.Held, Node: "n1", Cordon: lifecycle.Kept, Checks: []result.Result{hot}},
			"Phase     Held\nCause     nothing has failed, but okenode's cordon stays until a person lifts it\n" +
				"Next      When the work on the node is done, `kubectl uncordon n1`.\n",
		},
	} {
		t.Run(name, func(t *testing.T) { wantStart(t, c.report.StatusText(false), c.want) })
	}
}

func TestTheVerdictOfCheckIsHealthyOnlyIfEveryCheckPasses(t *testing.T) {
	for state, want := range map[result.State]string{
		result.OK:      "Healthy: 2 ok, 0 skipped",
		result.Skipped: "Healthy: 1 ok, 1 skipped",
		result.Warning: "Healthy, with a warning from gpu.ecc",
		result.Waiting: "None: nothing has failed, but 1 of 2 checks cannot tell",
		result.Unknown: "None: nothing has failed, but 1 of 2 checks cannot tell",
		result.Failed:  "Unhealthy: gpu.ecc failed",
	} {
		r := report.New(nil, append(passing("gpu.count"), found("gpu.ecc", state, "", "", "")))
		wantStart(t, r.CheckText(false), "Verdict   "+want+"\n")
	}
}

func slurmPlan() report.Report {
	return report.New([]result.Result{
		{Name: "repos", Finding: result.Finding{State: result.Pending}, Changes: []result.Change{
			{Summary: "write a source", Risk: result.Safe, Diff: "--- a\n+++ b\n@@ -0,0 +1 @@\n+deb x\n"},
		}},
		{
			Name: "slurm", Finding: found("", result.Waiting, "SlurmJobsRunning", "job 1 runs", "").Finding,
			Notes: []string{"Enroot stays", "ufw goes off"}, Losses: []string{"ufw goes off"},
		},
		{Name: "packages", Finding: result.Finding{State: result.Pending}, Changes: []result.Change{
			{Summary: "install, and flush iptables", Risk: result.Disruptive, Lossy: true},
		}},
		{
			Name: "storage", Finding: found("", result.Blocked, "DiskInUse", "S1 is mounted", "Unmount it.").Finding,
			Changes: []result.Change{{Summary: "wipe S1", Risk: result.Destructive}},
			Notes:   []string{"S1 has XFS"}, Losses: []string{"S1 has XFS"},
		},
	}, nil)
}

func TestAPlanLeadsWithWhatIsInTheWayAndWhatIsLost(t *testing.T) {
	wantText(t, slurmPlan().PlanText(false, "Go."), `Verdict   Cannot go ahead; in the way: storage, slurm
Cause     storage blocked (DiskInUse): S1 is mounted
Next      Unmount it.
          `+"`okenode explain DiskInUse`"+` says more.
Changes   1 safe, 1 disruptive, 1 destructive. None was made.

ALSO IN THE WAY  STATE
slurm            waiting  SlurmJobsRunning: job 1 runs

CANNOT BE UNDONE
  storage: wipe S1
  storage: S1 has XFS

LOST OR TURNED OFF
  slurm: ufw goes off
  packages: install, and flush iptables

STEP             STATE
repos            pending  to do:
                          - [safe] write a source
slurm            waiting  SlurmJobsRunning (see above)
                          Note: Enroot stays
packages         pending  to do:
                          - [disruptive] install, and flush iptables
storage          blocked  DiskInUse (see above)
                          - [destructive] wipe S1

--verbose shows each file's diff.
`)
	if text := slurmPlan().PlanText(true, ""); !strings.Contains(text, " +deb x\n") || strings.Contains(text, "@@") {
		t.Errorf("the verbose plan is\n%s", text)
	}
}

func TestAPlanSaysHowToGoAheadOnlyIfThereIsSomethingToDo(t *testing.T) {
	open := report.New(slurmPlan().Steps[:1], nil)
	wantStart(t, open.PlanText(false, "Go."), "Verdict   Nothing is in the way\nNext      Go.\n")
	wantStart(t, report.New(passing("repos"), nil).PlanText(false, "Go."), "Verdict   Nothing to change\n\n")
}

func TestAnOutcomeIsDoneOnlyIfEveryStepPasses(t *testing.T) {
	wantStart(t, report.New(passing("stop"), nil).OutcomeText("Out"), "Verdict   Out\n")
	stopped := report.New(append(passing("stop"), found("unmount", result.Pending, "", "", "")), nil)
	wantStart(t, stopped.OutcomeText("Out"), "Verdict   Not finished: unmount\n")
}

func TestAClockThatWasSetBackGivesNoDuration(t *testing.T) {
	ahead := time.Now().Add(3 * time.Hour)
	r := report.Report{Phase: report.Joining, RetryAt: ahead.Add(time.Minute), Timeline: []report.Entry{
		{Phase: report.Blocked, At: ahead.Add(time.Hour - 90*time.Second)},
		{Phase: report.Preparing, At: ahead.Add(time.Hour)},
		{Phase: report.Joining, At: ahead},
	}}
	for _, text := range []string{r.StatusText(false), r.StatusText(true), r.Tables(false)} {
		for _, wrong := range []string{"for -", " ago", "Next try  in"} {
			if strings.Contains(text, wrong) {
				t.Errorf("%q is in\n%s", wrong, text)
			}
		}
		if strings.Count(text, "the clock was set back") != 2 {
			t.Errorf("the step is not explained in\n%s", text)
		}
	}
	if text := r.Tables(false); !strings.Contains(text, "Blocked for 1m30s") {
		t.Errorf("a duration that is known is missing from\n%s", text)
	}
}
