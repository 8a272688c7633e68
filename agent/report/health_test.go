package report_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"okenode/agent/report"
	"okenode/bootstrap"
	"okenode/probes"
	"okenode/probes/result"
	"okenode/test/standin/h100"
)

var firstSeen = time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC)

func check(name string, f result.Finding) result.Result { return result.Result{Name: name, Finding: f} }

func TestEachConditionSpeaksForItsWorstCheck(t *testing.T) {
	var (
		ok      = result.OK.Say("fine")
		warning = result.Warning.Because(result.Reason{Code: "Hot"}, "it is hot")
		reset   = result.Failed.Because(result.Reason{Code: "Remap"}, "a row").Needs(result.ResetGPU)
		service = result.Failed.Because(result.Reason{Code: "SRAM"}, "too many").Needs(result.Service)
		echo    = result.NotChecked("gpu.driver")
		noGPUs  = result.Skipped.Because(result.Reason{Code: "NoGPUs"}, "it has none")
	)
	for name, c := range map[string]struct {
		findings []result.Finding
		want     string
	}{
		"all pass":                    {[]result.Finding{ok, ok}, "True ChecksPass every check passes"},
		"what is skipped is named":    {[]result.Finding{ok, result.Skipped.Say("off")}, "True ChecksPass the checks pass; not checked: gpu.1"},
		"nothing to check":            {[]result.Finding{noGPUs, noGPUs, ok}, "True NotApplicable it has none"},
		"a warning passes":            {[]result.Finding{ok, warning}, "True PassesWithWarning gpu.1 warning (Hot): it is hot"},
		"the larger repair speaks":    {[]result.Finding{echo, reset, service, warning}, "False SRAM gpu.2 failed (SRAM): too many | action=service"},
		"a fault without the devices": {[]result.Finding{noGPUs, reset}, "False Remap gpu.1 failed (Remap): a row | action=reset-gpu"},
		"a fault before the rest ran": {[]result.Finding{result.Unseen, reset}, "False Remap gpu.1 failed (Remap): a row | action=reset-gpu"},
		"not looked at":               {[]result.Finding{ok, result.Unseen}, "Unknown NotYetRun gpu.1 pending (NotYetRun): not looked at yet"},
		"a wait":                      {[]result.Finding{warning, result.Waiting.Because(result.Reason{Code: "Booting"}, "soon")}, "Unknown Booting gpu.1 waiting (Booting): soon"},
		"the cause, not its echo":     {[]result.Finding{echo, result.Unknown.Because(result.Reason{Code: "Paused"}, "by root")}, "Unknown Paused gpu.1 unknown (Paused): by root"},
		"a warning hides no echo":     {[]result.Finding{echo, warning}, "Unknown NotChecked gpu.0 unknown (NotChecked): see gpu.driver"},
		"someone else's text":         {[]result.Finding{result.Unknown.Because(result.Reason{Code: "Odd"}, "a\n\xffb\x1b")}, "Unknown Odd gpu.0 unknown (Odd): a b"},
		"no checks yet":               {nil, "Unknown NotYetRun not looked at yet"},
	} {
		var r report.Report
		for i, f := range c.findings {
			r.Checks = append(r.Checks, check(fmt.Sprint("gpu.", i), f))
		}
		if got := r.Conditions()[0]; got.Status+" "+got.Reason+" "+got.Message != c.want {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}

func TestAFaultTurnsOnlyItsOwnCondition(t *testing.T) {
	for name, want := range map[string]string{
		"gpu.xid": "GPUHealthy", "rdma.log": "RDMAHealthy", "disk.array": "StorageHealthy", "runtime.crio": "RuntimeHealthy",
		"host.memory": "RuntimeHealthy", "site.0": "RDMAHealthy", report.NodeCheck: "",
	} {
		r := machine(1)
		r.Checks[slices.IndexFunc(r.Checks, func(res result.Result) bool { return strings.HasPrefix(res.Name, name) })].State = result.Failed
		got := ""
		for _, c := range r.Conditions() {
			if c.Status != "True" {
				got += c.Type
			}
		}
		if got != want {
			t.Errorf("%s turns %q, want %q", name, got, want)
		}
	}
}

func TestWithoutChecksEveryConditionIsUnknownAndSaysWhy(t *testing.T) {
	unconfigured := report.New(nil, []result.Result{check("config.valid", result.Blocked.Because(result.Reason{Code: "InvalidConfig"}, "line 3"))})
	for reason, r := range map[string]report.Report{"DaemonStopped": machine(0).Stop(), "InvalidConfig": unconfigured} {
		all := r.Conditions()
		if len(all) != 4 || slices.ContainsFunc(all, func(c report.Condition) bool { return c.Status != "Unknown" || c.Reason != reason }) {
			t.Errorf("got %+v, want four that are Unknown for %s", all, reason)
		}
	}
}

func TestThePageIsOneLineWithWhatATicketNeeds(t *testing.T) {
	r := report.Report{Instance: "ocid1.i", Shape: "BM.GPU.H100.8", HostSerial: "2400XL",
		GPUs: []result.Device{{ID: "0000:0f:00.0", UUID: "GPU-1", Serial: "165"}}, Ports: []result.Device{{ID: "mlx5_3", Address: "0000:2a:00.0"}}}
	const where = " | instance=ocid1.i shape=BM.GPU.H100.8 host-serial=2400XL"
	lost := result.Failed.Because(result.Reason{Code: "Xid79"}, "off the bus").On("0000:0f:00.0").Needs(result.Reboot)
	lost.Since = firstSeen
	for want, f := range map[string]result.Finding{
		"(Xid79): off the bus | device=0000:0f:00.0 uuid=GPU-1 serial=165 | first-seen=2026-03-04T05:06:07Z action=reboot": lost,
		"(Down): x | device=mlx5_3 pci=0000:2a:00.0 | device=b | device=c | device=d | more-devices=2":                     result.Failed.Because(result.Reason{Code: "Down"}, "x").On("mlx5_3", "b", "c", "d", "e", "f"),
		`(Odd): "a" b | device=c d`:                   result.Failed.Because(result.Reason{Code: "Odd"}, "\"a\"\r\n\x00b").On("c\nd"),
		"(Long): " + strings.Repeat("x", 383) + "...": result.Failed.Because(result.Reason{Code: "Long"}, "%s", strings.Repeat("x", 9000)),
	} {
		if got := r.Page(check("c", f)); got != "c failed "+want+where {
			t.Errorf("got  %s\nwant c failed %s%s", got, want, where)
		}
	}
}

func TestTheTableHasACellForEachGPUAndPort(t *testing.T) {
	lost := result.Failed.Because(result.Reason{Code: "GPULost"}, "one is gone").On("0000:2d:00.0").Needs(result.Reboot).Fix("Reboot.")
	down := result.Waiting.Because(result.Reason{Code: "PortDown"}, "not up yet").On("mlx5_12")
	down.Others = map[string]result.State{"mlx5_0": result.Warning}
	r := report.New(nil, []result.Result{
		check("gpu.count", lost), check("gpu.driver", result.OK.Say("it answers")), check("gpu.ecc", result.NotChecked("gpu.count").On("0000:2d:00.0")),
		check("gpu.fabric", result.Skipped.Because(result.Reason{Code: "NoSwitch"}, "no NVSwitch")),
		{Name: "site.dcgmi-diag-level-1", Subject: "gpu", Finding: result.Failed.Because(result.Reason{Code: "SiteCheckFailed"}, "PCIe")},
		check("rdma.link", down), check("disk.array", result.OK.Say("whole")),
	})
	r.GPUs = []result.Device{{ID: "0000:0f:00.0"}, {ID: "0000:2d:00.0", Serial: "165"}, {ID: "0008:01:00.0"}}
	r.Ports = []result.Device{{ID: "mlx5_0"}, {ID: "mlx5_1"}, {ID: "mlx5_12"}}
	const want = `GPU at PCI bus   STATE    0f 2d 0008:01
gpu.count        failed   .  X  .
                          GPULost: one is gone
                          Remedy: Reboot.
gpu.driver       ok       .  .  .
gpu.ecc          unknown  .  ?  .        see gpu.count
gpu.fabric       skipped  no NVSwitch

PORT mlx5_       STATE    0  1  12
rdma.link        waiting  !  .  ~
                          PortDown: not up yet

CHECK                   STATE
site.dcgmi-diag-level-1 failed   SiteCheckFailed: PCIe
disk.array              ok       whole

. ok   ! warning   X failed   ~ waiting   ? unknown   - not checked

For a ticket: gpu.count failed (GPULost): one is gone | device=0000:2d:00.0 serial=165 | action=reboot
`
	if got := r.CheckText(true); !strings.HasSuffix(got, "\n\n"+want) {
		t.Errorf("got\n%s\nwhich should end with\n%s", got, want)
	}
}

// machine is a healthy H100 with every step and check, whose messages are as long as the longer real ones.
func machine(siteChecks int) report.Report {
	r, fine := report.New(nil, nil), result.OK.Say("%s", strings.Repeat("m", 45))
	r.Phase, r.Node, r.Shape, r.HostSerial = report.Ready, "10.140.200.200", h100.Shape.Name, "2400XL0001"
	r.Instance, r.BootID = "ocid1.instance.oc1.eu-frankfurt-1."+strings.Repeat("a", 60), "11111111-1111-4111-8111-111111111111"
	r.Timeline = slices.Repeat([]report.Entry{{Phase: report.Preparing, At: firstSeen}}, 6)
	for _, name := range bootstrap.Names() {
		r.Steps = append(r.Steps, result.Result{Name: name, Finding: fine, Seconds: 12.345})
	}
	for _, name := range append([]string{report.NodeCheck}, probes.Names(probes.Settings{})...) {
		r.Checks = append(r.Checks, check(name, fine))
	}
	for i := range siteChecks {
		r.Checks = append(r.Checks, result.Result{Name: fmt.Sprintf("site.%032d", i), Subject: "rdma", Finding: fine})
	}
	for _, address := range h100.Shape.GPUAddresses {
		r.GPUs = append(r.GPUs, result.Device{ID: address, Model: "NVIDIA H100 80GB HBM3", UUID: "GPU-" + r.BootID, Serial: "1650000000001"})
	}
	for i, name := range h100.Shape.PortNames {
		r.Ports = append(r.Ports, result.Device{ID: name, Address: h100.Shape.PortAddresses[i], Interface: fmt.Sprint("rdma", i)})
	}
	return r
}

func onNode(t *testing.T, r report.Report) (got report.Report) {
	t.Helper()
	text := r.Annotation()
	if err := json.Unmarshal([]byte(text), &got); err != nil || len(text) > 8192 {
		t.Fatalf("%d bytes, %v", len(text), err)
	}
	return got
}

func TestAHealthyH100FitsTheAnnotationWhole(t *testing.T) {
	r := machine(0)
	if got := onNode(t, r); !reflect.DeepEqual(got, r) || len(got.GPUs) != 8 || len(got.Ports) != 16 {
		t.Errorf("got %s", r.Annotation())
	}
}

// fail gives a check a long fault on every port.
func fail(res *result.Result) {
	res.Finding = result.Failed.Because(result.Reason{Code: "UncorrectedErrors"}, "%s", strings.Repeat("m", 600)).Fix("%s", strings.Repeat("r", 120)).
		On(h100.Shape.PortNames...).Needs(result.ResetGPU)
	res.Since = firstSeen
}

func TestAFaultKeepsItsDetailAndTheDevicesOnTheNode(t *testing.T) {
	r := machine(4)
	fail(&r.Checks[1])
	r.Checks[1].Message = r.Checks[1].Message[:400]
	if got := onNode(t, r); !reflect.DeepEqual(got.Checks[1], r.Checks[1]) || !reflect.DeepEqual(got.GPUs, r.GPUs) || len(got.Checks) != len(r.Checks) {
		t.Errorf("got %s", r.Annotation())
	}
}

func TestHoweverManyChecksFailTheAnnotationNamesEachAndMisleadsOnNoDevice(t *testing.T) {
	r := machine(16)
	for i := range r.Checks {
		fail(&r.Checks[i])
		r.Checks[i].Others = map[string]result.State{r.GPUs[0].ID: result.Warning}
		got := onNode(t, r)
		if cause, _ := got.Cause(); len(cause.Message) < 256 || got.Instance != r.Instance || len(got.Steps) != len(r.Steps) {
			t.Fatalf("%d failures: the cause or the machine is missing from %s", i+1, r.Annotation())
		}
		for _, want := range r.Checks {
			kept := got.Find(want.Name)
			undated := i >= 50 && kept.Since.IsZero()
			if kept.State != want.State || kept.Reason != want.Reason || kept.Action != want.Action || !kept.Since.Equal(want.Since) && !undated {
				t.Fatalf("%d failures: %s became %+v", i+1, want.Name, kept)
			}
			for _, d := range slices.Concat(got.GPUs, got.Ports) {
				if kept.StateOf(d.ID) != want.StateOf(d.ID) {
					t.Fatalf("%d failures: %s shows %s as %s", i+1, want.Name, d.ID, kept.StateOf(d.ID))
				}
			}
		}
	}
}
