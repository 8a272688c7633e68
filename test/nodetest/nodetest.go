// Package nodetest builds Nodes as a daemon would have written them, for tests that need no cluster.
package nodetest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"okenode/agent/holds"
	"okenode/agent/report"
	"okenode/probes/result"
)

const markKey = "okenode.io/roll"

// Now is the time of every heartbeat, and Xid79 a fault.
var (
	Now   = time.Now().UTC().Truncate(time.Second)
	Xid79 = result.Failed.Because(result.Reason{Code: "Xid79"}, "GPU has fallen off the bus").Fix("Reboot it.").On("0000:0f:00.0").Needs(result.Reboot)
)

// Healthy is a report with the findings, by name, in place of passes.
func Healthy(name string, findings map[string]result.Finding) report.Report {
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
	r.Timeline = []report.Entry{{Phase: report.Joining, At: Now.Add(-7 * time.Minute)}, {Phase: r.Phase, At: Now.Add(-5 * time.Minute)}}
	return r
}

// A Change is something that happens to a Node.
type Change func(*corev1.Node)

// NewNode returns a Ready node with two GPUs, after the changes.
func NewNode(name string, changes ...Change) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(Now), Labels: map[string]string{}, Annotations: map[string]string{}}}
	node.Spec.ProviderID, node.Status.NodeInfo.BootID = "oci://ocid-"+name, "boot"
	for _, change := range slices.Concat([]Change{Says("Ready", "True", "KubeletReady"), Offers(2), Finds("", result.Finding{})}, changes) {
		change(node)
	}
	return node
}

func publish(node *corev1.Node, r report.Report) {
	node.Annotations[report.PhaseKey], node.Annotations[report.VersionKey], node.Annotations[report.ReportKey] = string(r.Phase), "1.0.0", r.Annotation()
	for _, c := range r.Conditions() {
		Says(c.Type, c.Status, c.Reason)(node)
	}
}

// Finds publishes a report in which one step or check has the finding.
func Finds(name string, f result.Finding) Change {
	return func(node *corev1.Node) { publish(node, Healthy(node.Name, map[string]result.Finding{name: f})) }
}

// Says sets a condition, or removes one that has no status.
func Says(name, status, reason string) Change {
	return func(node *corev1.Node) {
		c := corev1.NodeCondition{Type: corev1.NodeConditionType(name), Status: corev1.ConditionStatus(status), Reason: reason, LastHeartbeatTime: metav1.NewTime(Now)}
		if node.Status.Conditions = slices.DeleteFunc(node.Status.Conditions, func(old corev1.NodeCondition) bool { return old.Type == c.Type }); status != "" {
			node.Status.Conditions = append(node.Status.Conditions, c)
		}
	}
}

// Annotated sets an annotation.
func Annotated(key, value string) Change {
	return func(node *corev1.Node) { node.Annotations[key] = value }
}

// Offers sets the allocatable GPUs.
func Offers(gpus int64) Change {
	return func(node *corev1.Node) {
		node.Status.Allocatable = corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(gpus, resource.DecimalSI)}
	}
}

// reportsOffer adds the check gpu.offered, which an older daemon does not have.
func reportsOffer(f result.Finding) Change {
	return func(node *corev1.Node) {
		r := Healthy(node.Name, nil)
		r.Checks = append(r.Checks, result.Result{Name: "gpu.offered", Subject: "cluster", Finding: f})
		publish(node, r)
	}
}

func withoutGPUs(node *corev1.Node) {
	r := Healthy(node.Name, nil)
	r.Shape, r.GPUs, node.Status.Allocatable = "VM.Standard.E5.Flex", nil, nil
	publish(node, r)
}

// Heard backdates the heartbeats.
func Heard(ago time.Duration) Change {
	return func(node *corev1.Node) {
		for i := range node.Status.Conditions {
			node.Status.Conditions[i].LastHeartbeatTime.Time = Now.Add(-ago)
		}
	}
}

func joining(since time.Duration) Change {
	return func(node *corev1.Node) {
		r := Healthy(node.Name, map[string]result.Finding{"join": result.Waiting.Because(result.Reason{Code: "NodeNotSeen"}, "not yet")})
		r.Timeline[1].At = Now.Add(-since)
		publish(node, r)
	}
}

// CordonedAs cordons as a field manager.
func CordonedAs(manager string) Change {
	return func(node *corev1.Node) {
		node.Spec.Unschedulable = true
		node.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:unschedulable":{}}}`)}}
	}
}

// Marked sets the mark of a roll that has cordoned the Node.
func Marked(command, stage string) Change {
	const mark = `{"version":1,"id":"id","command":%q,"began":%q,"stage":%q,"cordoned":true,"boots":["boot"]}`
	return Annotated(markKey, fmt.Sprintf(mark, command, Now.Format(time.RFC3339), stage))
}

// UnderRoll sets the mark of a reboot in progress, with more fields in JSON.
func UnderRoll(fields string) Change {
	return Annotated(markKey, `{"version":1,"command":"reboot","began":"`+Now.Format(time.RFC3339)+`","stage":"out","cordoned":true,`+fields+`}`)
}

func stopDaemon(node *corev1.Node) { publish(node, Healthy(node.Name, nil).Stop()) }
func reboot(node *corev1.Node)     { node.Status.NodeInfo.BootID = "next" }

// Unmanage removes all that okenode has written.
func Unmanage(node *corev1.Node) { clear(node.Annotations) }

// Silent has kubelet stop reporting, and Newer sets a report in a later format.
var (
	Silent = Says("Ready", "Unknown", "NodeStatusUnknown")
	Newer  = Annotated(report.ReportKey, `{"version":2,"checks":{"now":"an object"}}`)
)

// Verdicts has a Node in each condition that the fleet tells apart. Want ends in ! if it needs a person.
var Verdicts = []struct {
	Name, Instance, Want string
	Changes              []Change
}{
	{"healthy", "", "Ready", nil},
	{"healthy and running", "RUNNING", "Ready", nil},
	{"a warning", "", "Ready Hot", []Change{Finds("gpu.xid", result.Warning.Because(result.Reason{Code: "Hot"}, "hot"))}},
	{"a late heartbeat", "", "Ready", []Change{Heard(9 * time.Minute)}},
	{"a newer report", "", "Ready ReportNewer", []Change{Newer}},
	{"a report with new fields", "", "Ready", []Change{Annotated(report.ReportKey, `{"version":1,"later":[1]}`)}},

	{"no GPUs on offer, by an older daemon", "", "NotOffering NoGPUsOffered!", []Change{Offers(0)}},
	{"a GPU short, before the daemon says so", "", "NotOffering TooFewGPUsOffered!", []Change{Offers(1), reportsOffer(result.OK.Say("2"))}},
	{"too few GPUs, by the daemon", "", "NotOffering TooFewGPUsOffered!", []Change{reportsOffer(result.Warning.Because(result.Reason{Code: "TooFewGPUsOffered"}, "1"))}},
	{"GPUs through DRA", "", "Ready", []Change{Offers(0), reportsOffer(result.OK.Because(result.Reason{Code: "OfferedThroughDRA"}, "2"))}},
	{"gpu.offered is off", "", "Ready", []Change{Offers(0), reportsOffer(result.Skipped.Because(result.Reason{Code: "CheckOff"}, "off"))}},
	{"a machine without GPUs", "", "Ready", []Change{withoutGPUs}},

	{"a failed check", "", "Unhealthy Xid79!", []Change{Finds("gpu.xid", Xid79)}},
	{"a fault that takes kubelet down", "", "Unhealthy ArrayLost!", []Change{Finds("disk.array", result.Failed.Because(result.Reason{Code: "ArrayLost"}, "lost")), Silent}},
	{"a fault under a newer report", "", "Unhealthy Xid79!", []Change{Finds("gpu.xid", Xid79), Newer}},
	{"a fault only in a condition", "", "Unhealthy LinkDown!", []Change{Says("RDMAHealthy", "False", "LinkDown")}},
	{"a fault only in the phase", "", "Unhealthy!", []Change{Annotated(report.PhaseKey, "Unhealthy")}},
	{"a fault only in the report", "", "Unhealthy Xid79!", []Change{Annotated(report.ReportKey, Healthy("n", map[string]result.Finding{"gpu.xid": Xid79}).Annotation())}},
	{"a blocked step", "", "Blocked DiskInUse!", []Change{Finds("storage", result.Blocked.Because(result.Reason{Code: "DiskInUse"}, "in use"))}},

	{"a check without an answer", "", "Unknown NVMLTimeout!", []Change{Finds("gpu.xid", result.Unknown.Because(result.Reason{Code: "NVMLTimeout"}, "hangs"))}},
	{"a missing condition", "", "Unknown NeverReported!", []Change{Says("StorageHealthy", "", "")}},
	{"a condition with a new status", "", "Unknown Odd!", []Change{Says("RDMAHealthy", "Maybe", "Odd")}},
	{"a new phase", "", "Unknown UnknownPhase!", []Change{Annotated(report.PhaseKey, "Hibernating")}},
	{"no report", "", "Unknown ReportUnreadable!", []Change{Annotated(report.ReportKey, "")}},
	{"half a report", "", "Unknown ReportUnreadable!", []Change{Annotated(report.ReportKey, `{"version":1,"checks":[`)}},
	{"a report of the wrong form", "", "Unknown ReportUnreadable!", []Change{Annotated(report.ReportKey, `{"version":1,"checks":7}`)}},
	{"a null report", "", "Unknown ReportUnreadable!", []Change{Annotated(report.ReportKey, "null")}},
	{"a huge report", "", "Unknown ReportUnreadable!", []Change{Annotated(report.ReportKey, `{"version":1}`+strings.Repeat(" ", 64<<10))}},

	{"an old heartbeat", "", "Stale NoHeartbeat!", []Change{Heard(11 * time.Minute)}},
	{"an old fault", "", "Stale NoHeartbeat!", []Change{Finds("gpu.xid", Xid79), Heard(time.Hour)}},
	{"a clock that is ahead", "", "Stale NoHeartbeat!", []Change{Heard(-time.Hour)}},
	{"no heartbeat at all", "", "Stale NoHeartbeat!", []Change{Says("GPUHealthy", "", "")}},
	{"a stopped daemon", "", "Stale DaemonStopped!", []Change{stopDaemon}},
	{"a report from before the boot", "", "Stale EarlierBoot!", []Change{reboot}},

	{"a silent kubelet", "", "NotReady KubeletSilent!", []Change{Silent}},
	{"a dead machine", "", "NotReady KubeletSilent!", []Change{Silent, Heard(time.Hour)}},
	{"an unready kubelet", "", "NotReady KubeletNotReady!", []Change{Says("Ready", "False", "KubeletNotReady")}},

	{"joining", "", "Starting NodeNotSeen", []Change{joining(time.Minute)}},
	{"joining for too long", "", "Starting NodeNotSeen!", []Change{joining(time.Hour)}},
	{"the daemon's first look", "", "Starting", []Change{Unmanage, Annotated(report.VersionKey, "1.0.0")}},
	{"not okenode's", "", "Unmanaged", []Change{Unmanage}},

	{"a person's cordon", "", "Cordoned ByOther", []Change{CordonedAs("kubectl")}},
	{"a person's cordon in place of ours", "", "Cordoned ByOther", []Change{CordonedAs("kubectl"), Marked("reboot", "out")}},
	{"a cordon under a mark that is not readable", "", "Cordoned ByOther", []Change{CordonedAs("kubectl-okenode"), Annotated(markKey, `{"version":2,"cordoned":true}`)}},
	{"a roll's cordon", "", "Cordoned ByRoll", []Change{CordonedAs("kubectl-okenode"), Marked("reboot", "out")}},
	{"a roll's cordon after its own reboot", "", "Cordoned ByRoll", []Change{CordonedAs("kubectl-okenode"), UnderRoll(`"boot":"old","awaitsBoot":true`)}},
	{"a roll's cordon after another's reboot", "", "Cordoned Kept!", []Change{CordonedAs("kubectl-okenode"), UnderRoll(`"boot":"old"`)}},
	{"a kept cordon that was lifted", "", "Ready", []Change{UnderRoll(`"keptBecause":"a drain"`)}},
	{"the cordon of a join", "", "Cordoned ForJoin", []Change{CordonedAs("okenode"), Annotated(report.CordonKey, "join")}},
	{"the cordon of a MIG change", "", "Cordoned ForMIG", []Change{CordonedAs("okenode"), Annotated(report.CordonKey, "mig")}},
	{"the cordon of a fault", "", "Cordoned ForFault!", []Change{CordonedAs("okenode"), Annotated(report.CordonKey, "fault")}},
	{"a cordon that the daemon has kept", "", "Cordoned Kept!", []Change{CordonedAs("okenode"), Annotated(report.CordonKey, "kept"), Annotated(report.PhaseKey, "Held")}},
	{"an unfinished step", "", "Held ToolkitBusy", []Change{Finds("storage", result.Waiting.Because(result.Reason{Code: "ToolkitBusy"}, "soon"))}},
	{"an unfinished step under the join's cordon", "", "Held ToolkitBusy", []Change{CordonedAs("okenode"), Annotated(report.CordonKey, "join"), Finds("storage", result.Waiting.Because(result.Reason{Code: "ToolkitBusy"}, "soon"))}},
	{"held for a cause that the report does not give", "", "Held", []Change{Annotated(report.PhaseKey, "Held")}},
	{"a cordon does not hide a fault", "", "Unhealthy Xid79!", []Change{CordonedAs("kubectl"), Finds("gpu.xid", Xid79)}},

	{"stopped by us", "STOPPED", "Stopped OnPurpose", []Change{Marked("stop", "stopped"), Silent}},
	{"stopped by us, without asking OCI", "", "Stopped OnPurpose", []Change{Marked("stop", "stopped"), CordonedAs("kubectl-okenode"), stopDaemon}},
	{"stopped by us, started by someone, and dead", "", "NotReady KubeletSilent!", []Change{Marked("stop", "stopped"), CordonedAs("kubectl-okenode"), reboot, Silent}},
	{"stopped by us, uncordoned by someone, and stale", "", "Stale DaemonStopped!", []Change{Marked("stop", "stopped"), stopDaemon}},
	{"stopped by us, and started by someone", "RUNNING", "Cordoned ByRoll", []Change{Marked("stop", "stopped"), CordonedAs("kubectl-okenode")}},
	{"stopped by someone", "STOPPED", "Stopped InstanceStopped!", nil},
	{"rebooting", "STOPPING", "Stopped InstanceStopped", []Change{Marked("reboot", "out")}},
	{"starting", "STARTING", "Starting InstanceStarting", nil},
	{"terminated", "TERMINATED", "Stopped InstanceTerminated!", nil},
}
