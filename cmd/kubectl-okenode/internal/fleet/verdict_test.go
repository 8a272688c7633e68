package fleet

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"okenode/agent/holds"
	"okenode/agent/report"
	"okenode/cmd/kubectl-okenode/internal/compute"
	"okenode/probes/host"
	"okenode/probes/result"
)

var (
	now   = time.Now().UTC().Truncate(time.Second)
	xid79 = result.Failed.Because(result.Reason{Code: "Xid79"}, "GPU has fallen off the bus").Fix("Reboot it.").On("0000:0f:00.0").Needs(result.Reboot)
)

// healthy is a report with the findings, by name, in place of passes.
func healthy(name string, findings map[string]result.Finding) report.Report {
	results := func(names ...string) (all []result.Result) {
		for _, name := range names {
			f, ok := findings[name]
			if !ok {
				f = result.OK.Say("fine")
			}
			all = append(all, result.Result{Name: name, Finding: f})
		}
		return all
	}
	r := report.New(results("storage", "join"), results("gpu.xid", "rdma.link", "disk.array", "runtime.crio"))
	r.Hostname, r.DisplayName, r.Instance, r.Shape, r.BootID, r.HostSerial = "host-"+name+".lan", "shown-"+name, "ocid-"+name, "BM.GPU.H100.8", "boot", "2400XL"
	r.GPUs = []result.Device{{ID: "0000:0f:00.0", Model: "H100", UUID: "GPU-a", Serial: "165"}, {ID: "0000:2d:00.0", Model: "H100", UUID: "GPU-b", Serial: "166"}}
	r.Ports = []result.Device{{ID: "mlx5_0", Address: "0000:0c:00.0", Interface: "rdma0"}}
	r.Holds = holds.OfResults(r.Steps, r.Checks).InService()
	r.Phase = report.PhaseOf(r, true)
	r.Timeline = []report.Entry{{Phase: report.Joining, At: now.Add(-7 * time.Minute)}, {Phase: r.Phase, At: now.Add(-5 * time.Minute)}}
	return r
}

// A change is something that happens to a Node.
type change func(*corev1.Node)

func newNode(name string, changes ...change) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(now), Labels: map[string]string{}, Annotations: map[string]string{}}}
	node.Spec.ProviderID, node.Status.NodeInfo.BootID = "oci://ocid-"+name, "boot"
	for _, change := range slices.Concat([]change{says("Ready", "True", "KubeletReady"), offers(2), finds("", result.Finding{})}, changes) {
		change(node)
	}
	return node
}

func publish(node *corev1.Node, r report.Report) {
	node.Annotations[report.PhaseKey], node.Annotations[report.VersionKey], node.Annotations[report.ReportKey] = string(r.Phase), "1.0.0", r.Annotation()
	for _, c := range r.Conditions() {
		says(c.Type, c.Status, c.Reason)(node)
	}
}

func finds(name string, f result.Finding) change {
	return func(node *corev1.Node) { publish(node, healthy(node.Name, map[string]result.Finding{name: f})) }
}

// says sets a condition, or removes one that has no status.
func says(name, status, reason string) change {
	return func(node *corev1.Node) {
		c := corev1.NodeCondition{Type: corev1.NodeConditionType(name), Status: corev1.ConditionStatus(status), Reason: reason, LastHeartbeatTime: metav1.NewTime(now)}
		if node.Status.Conditions = slices.DeleteFunc(node.Status.Conditions, func(old corev1.NodeCondition) bool { return old.Type == c.Type }); status != "" {
			node.Status.Conditions = append(node.Status.Conditions, c)
		}
	}
}

func annotated(key, value string) change {
	return func(node *corev1.Node) { node.Annotations[key] = value }
}

func offers(gpus int64) change {
	return func(node *corev1.Node) {
		node.Status.Allocatable = corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(gpus, resource.DecimalSI)}
	}
}

// reportsOffer adds the check gpu.offered, which an older daemon does not have.
func reportsOffer(f result.Finding) change {
	return func(node *corev1.Node) {
		r := healthy(node.Name, nil)
		r.Checks = append(r.Checks, result.Result{Name: "gpu.offered", Subject: "cluster", Finding: f})
		publish(node, r)
	}
}

func withoutGPUs(node *corev1.Node) {
	r := healthy(node.Name, nil)
	r.Shape, r.GPUs, node.Status.Allocatable = "VM.Standard.E5.Flex", nil, nil
	publish(node, r)
}

func heard(ago time.Duration) change {
	return func(node *corev1.Node) {
		for i := range node.Status.Conditions {
			node.Status.Conditions[i].LastHeartbeatTime.Time = now.Add(-ago)
		}
	}
}

func joining(since time.Duration) change {
	return func(node *corev1.Node) {
		r := healthy(node.Name, map[string]result.Finding{"join": result.Waiting.Because(result.Reason{Code: "NodeNotSeen"}, "not yet")})
		r.Timeline[1].At = now.Add(-since)
		publish(node, r)
	}
}

func cordonedAs(manager string) change {
	return func(node *corev1.Node) {
		node.Spec.Unschedulable = true
		node.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:unschedulable":{}}}`)}}
	}
}

func marked(command string, stage Stage) change {
	text, _ := json.Marshal(Mark{Versioned: host.V1, ID: "id", Command: command, Began: now, Stage: stage, RollCordon: RollCordon{Cordoned: true}, Boots: []string{"boot"}})
	return annotated(MarkKey, string(text))
}

func underRoll(fields string) change {
	return annotated(MarkKey, `{"version":1,"command":"reboot","began":"`+now.Format(time.RFC3339)+`","stage":"out","cordoned":true,`+fields+`}`)
}

func stopDaemon(node *corev1.Node) { publish(node, healthy(node.Name, nil).Stop()) }
func reboot(node *corev1.Node)     { node.Status.NodeInfo.BootID = "next" }
func unmanage(node *corev1.Node)   { clear(node.Annotations) }

var (
	silent = says("Ready", "Unknown", "NodeStatusUnknown")
	newer  = annotated(report.ReportKey, `{"version":2,"checks":{"now":"an object"}}`)
)

// A verdict ends in ! if it needs a person.
var verdicts = []struct {
	name, instance, want string
	changes              []change
}{
	{"healthy", "", "Ready", nil},
	{"healthy and running", "RUNNING", "Ready", nil},
	{"a warning", "", "Ready Hot", []change{finds("gpu.xid", result.Warning.Because(result.Reason{Code: "Hot"}, "hot"))}},
	{"a late heartbeat", "", "Ready", []change{heard(9 * time.Minute)}},
	{"a newer report", "", "Ready ReportNewer", []change{newer}},
	{"a report with new fields", "", "Ready", []change{annotated(report.ReportKey, `{"version":1,"later":[1]}`)}},

	{"no GPUs on offer, by an older daemon", "", "NotOffering NoGPUsOffered!", []change{offers(0)}},
	{"a GPU short, before the daemon says so", "", "NotOffering TooFewGPUsOffered!", []change{offers(1), reportsOffer(result.OK.Say("2"))}},
	{"too few GPUs, by the daemon", "", "NotOffering TooFewGPUsOffered!", []change{reportsOffer(result.Warning.Because(result.Reason{Code: "TooFewGPUsOffered"}, "1"))}},
	{"GPUs through DRA", "", "Ready", []change{offers(0), reportsOffer(result.OK.Because(result.Reason{Code: "OfferedThroughDRA"}, "2"))}},
	{"gpu.offered is off", "", "Ready", []change{offers(0), reportsOffer(result.Skipped.Because(result.Reason{Code: "CheckOff"}, "off"))}},
	{"a machine without GPUs", "", "Ready", []change{withoutGPUs}},

	{"a failed check", "", "Unhealthy Xid79!", []change{finds("gpu.xid", xid79)}},
	{"a fault that takes kubelet down", "", "Unhealthy ArrayLost!", []change{finds("disk.array", result.Failed.Because(result.Reason{Code: "ArrayLost"}, "lost")), silent}},
	{"a fault under a newer report", "", "Unhealthy Xid79!", []change{finds("gpu.xid", xid79), newer}},
	{"a fault only in a condition", "", "Unhealthy LinkDown!", []change{says("RDMAHealthy", "False", "LinkDown")}},
	{"a fault only in the phase", "", "Unhealthy!", []change{annotated(report.PhaseKey, "Unhealthy")}},
	{"a fault only in the report", "", "Unhealthy Xid79!", []change{annotated(report.ReportKey, healthy("n", map[string]result.Finding{"gpu.xid": xid79}).Annotation())}},
	{"a blocked step", "", "Blocked DiskInUse!", []change{finds("storage", result.Blocked.Because(result.Reason{Code: "DiskInUse"}, "in use"))}},

	{"a check without an answer", "", "Unknown NVMLTimeout!", []change{finds("gpu.xid", result.Unknown.Because(result.Reason{Code: "NVMLTimeout"}, "hangs"))}},
	{"a missing condition", "", "Unknown NeverReported!", []change{says("StorageHealthy", "", "")}},
	{"a condition with a new status", "", "Unknown Odd!", []change{says("RDMAHealthy", "Maybe", "Odd")}},
	{"a new phase", "", "Unknown UnknownPhase!", []change{annotated(report.PhaseKey, "Hibernating")}},
	{"no report", "", "Unknown ReportUnreadable!", []change{annotated(report.ReportKey, "")}},
	{"half a report", "", "Unknown ReportUnreadable!", []change{annotated(report.ReportKey, `{"version":1,"checks":[`)}},
	{"a report of the wrong form", "", "Unknown ReportUnreadable!", []change{annotated(report.ReportKey, `{"version":1,"checks":7}`)}},
	{"a null report", "", "Unknown ReportUnreadable!", []change{annotated(report.ReportKey, "null")}},
	{"a huge report", "", "Unknown ReportUnreadable!", []change{annotated(report.ReportKey, `{"version":1}`+strings.Repeat(" ", maxReport))}},

	{"an old heartbeat", "", "Stale NoHeartbeat!", []change{heard(11 * time.Minute)}},
	{"an old fault", "", "Stale NoHeartbeat!", []change{finds("gpu.xid", xid79), heard(time.Hour)}},
	{"a clock that is ahead", "", "Stale NoHeartbeat!", []change{heard(-time.Hour)}},
	{"no heartbeat at all", "", "Stale NoHeartbeat!", []change{says("GPUHealthy", "", "")}},
	{"a stopped daemon", "", "Stale DaemonStopped!", []change{stopDaemon}},
	{"a report from before the boot", "", "Stale EarlierBoot!", []change{reboot}},

	{"a silent kubelet", "", "NotReady KubeletSilent!", []change{silent}},
	{"a dead machine", "", "NotReady KubeletSilent!", []change{silent, heard(time.Hour)}},
	{"an unready kubelet", "", "NotReady KubeletNotReady!", []change{says("Ready", "False", "KubeletNotReady")}},

	{"joining", "", "Starting NodeNotSeen", []change{joining(time.Minute)}},
	{"joining for too long", "", "Starting NodeNotSeen!", []change{joining(time.Hour)}},
	{"the daemon's first look", "", "Starting", []change{unmanage, annotated(report.VersionKey, "1.0.0")}},
	{"not okenode's", "", "Unmanaged", []change{unmanage}},

	{"a person's cordon", "", "Cordoned ByOther", []change{cordonedAs("kubectl")}},
	{"a person's cordon in place of ours", "", "Cordoned ByOther", []change{cordonedAs("kubectl"), marked("reboot", Out)}},
	{"a cordon under a mark that is not readable", "", "Cordoned ByOther", []change{cordonedAs(Manager), annotated(MarkKey, `{"version":2,"cordoned":true}`)}},
	{"a roll's cordon", "", "Cordoned ByRoll", []change{cordonedAs(Manager), marked("reboot", Out)}},
	{"a roll's cordon after its own reboot", "", "Cordoned ByRoll", []change{cordonedAs(Manager), underRoll(`"boot":"old","awaitsBoot":true`)}},
	{"a roll's cordon after another's reboot", "", "Cordoned Kept!", []change{cordonedAs(Manager), underRoll(`"boot":"old"`)}},
	{"a kept cordon that was lifted", "", "Ready", []change{underRoll(`"keptBecause":"a drain"`)}},
	{"the cordon of a join", "", "Cordoned ForJoin", []change{cordonedAs("okenode"), annotated(report.CordonKey, "join")}},
	{"the cordon of a MIG change", "", "Cordoned ForMIG", []change{cordonedAs("okenode"), annotated(report.CordonKey, "mig")}},
	{"the cordon of a fault", "", "Cordoned ForFault!", []change{cordonedAs("okenode"), annotated(report.CordonKey, "fault")}},
	{"a cordon that the daemon has kept", "", "Cordoned Kept!", []change{cordonedAs("okenode"), annotated(report.CordonKey, "kept"), annotated(report.PhaseKey, "Held")}},
	{"an unfinished step", "", "Held ToolkitBusy", []change{finds("storage", result.Waiting.Because(result.Reason{Code: "ToolkitBusy"}, "soon"))}},
	{"an unfinished step under the join's cordon", "", "Held ToolkitBusy", []change{cordonedAs("okenode"), annotated(report.CordonKey, "join"), finds("storage", result.Waiting.Because(result.Reason{Code: "ToolkitBusy"}, "soon"))}},
	{"held for a cause that the report does not give", "", "Held", []change{annotated(report.PhaseKey, "Held")}},
	{"a cordon does not hide a fault", "", "Unhealthy Xid79!", []change{cordonedAs("kubectl"), finds("gpu.xid", xid79)}},

	{"stopped by us", "STOPPED", "Stopped OnPurpose", []change{marked("stop", Parked), silent}},
	{"stopped by us, without asking OCI", "", "Stopped OnPurpose", []change{marked("stop", Parked), cordonedAs(Manager), stopDaemon}},
	{"stopped by us, started by someone, and dead", "", "NotReady KubeletSilent!", []change{marked("stop", Parked), cordonedAs(Manager), reboot, silent}},
	{"stopped by us, uncordoned by someone, and stale", "", "Stale DaemonStopped!", []change{marked("stop", Parked), stopDaemon}},
	{"stopped by us, and started by someone", "RUNNING", "Cordoned ByRoll", []change{marked("stop", Parked), cordonedAs(Manager)}},
	{"stopped by someone", "STOPPED", "Stopped InstanceStopped!", nil},
	{"rebooting", "STOPPING", "Stopped InstanceStopped", []change{marked("reboot", Out)}},
	{"starting", "STARTING", "Starting InstanceStarting", nil},
	{"terminated", "TERMINATED", "Stopped InstanceTerminated!", nil},
}

func judged(instance string, changes ...change) Machine {
	m := Read(newNode("n", changes...))
	if instance != "" {
		m = m.With(compute.Instance{ID: m.Instance, State: instance})
	}
	return m.Judged(now)
}

func TestEachStandingHasItsVerdict(t *testing.T) {
	for _, c := range verdicts {
		m := judged(c.instance, c.changes...)
		got := strings.TrimSpace(string(m.State) + " " + m.Reason)
		if m.NeedsPerson {
			got += "!"
		}
		if got != c.want {
			t.Errorf("%s: got %s (%s), want %s", c.name, got, m.Message, c.want)
		}
	}
}

func TestANewInstanceHasTimeToJoin(t *testing.T) {
	for age, want := range map[time.Duration]bool{time.Minute: false, time.Hour: true} {
		if m := (Machine{}).With(compute.Instance{State: compute.Running, Created: now.Add(-age)}).Judged(now); m.State != NotJoined || m.NeedsPerson != want {
			t.Errorf("after %v: got %+v", age, m.Verdict)
		}
	}
}

func TestTwoTroublesNeverMakeAHealthyNode(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		a, b := verdicts[random.IntN(len(verdicts))], verdicts[random.IntN(len(verdicts))]
		if judged(b.instance, b.changes...).Healthy() {
			continue
		}
		if m := judged(b.instance, slices.Concat(a.changes, b.changes)...); m.Healthy() && !judged("", a.changes...).Healthy() {
			t.Fatalf("%s and then %s is %s", a.name, b.name, m.Why())
		}
	}
}
