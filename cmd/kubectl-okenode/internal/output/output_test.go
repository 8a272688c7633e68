package output

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"okenode/agent/fleet"
	"okenode/agent/report"
	"okenode/probes/result"
	"okenode/test/nodetest"
)

func machines(instances []fleet.Instance, nodes ...*corev1.Node) []fleet.Machine {
	var read []fleet.Machine
	for _, node := range nodes {
		read = append(read, fleet.Read(node))
	}
	return fleet.Assemble(read, instances, nodetest.Now)
}

func judged(instance string, changes ...nodetest.Change) fleet.Machine {
	m := fleet.Read(nodetest.NewNode("n", changes...))
	if instance != "" {
		m = m.With(fleet.Instance{ID: m.Instance, State: instance})
	}
	return m.Judged(nodetest.Now)
}

func summed(t *testing.T, p fleet.Picked, st Style) string {
	var out strings.Builder
	if err := Summarise(p).Print(&out, st, "Need a person", func(m fleet.Machine) bool { return m.NeedsPerson }); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func described(t *testing.T, m fleet.Machine) string {
	var out strings.Builder
	if err := Describe(m).Print(&out, Style{}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func shows(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if pattern, absent := strings.CutPrefix(pattern, "!"); regexp.MustCompile("(?m)"+pattern).MatchString(text) == absent {
			t.Errorf("want %s (absent: %v) in:\n%s", pattern, absent, text)
		}
	}
}

func TestSummaryGroupsNodesAndListsThoseThatNeedAPerson(t *testing.T) {
	all := machines([]fleet.Instance{
		{ID: "a", DisplayName: "spare", Shape: "BM.GPU.A10.4", State: "RUNNING", Created: nodetest.Now.Add(-5 * time.Hour)},
		{ID: "b", DisplayName: "bastion", Shape: "VM.Standard.E5.Flex", State: "RUNNING"},
		{ID: "c", DisplayName: "gone", Shape: "BM.GPU.H100.8", State: "TERMINATED"},
	}, nodetest.NewNode("n10"), nodetest.NewNode("n9"), nodetest.NewNode("n1", nodetest.Heard(time.Hour)), nodetest.NewNode("n2", nodetest.Finds("gpu.xid", nodetest.Xid79)), nodetest.NewNode("n3", nodetest.CordonedAs("kubectl")))
	p := fleet.Picked{Machines: all, Missing: []string{"n5", "n6"}}
	shows(t, summed(t, p, Style{}), `\ASTATE      REASON       NODES  NAMES
Ready      -            2      n\[9-10\]
Cordoned   ByOther      1      n3
Unhealthy  Xid79        1      n2
Stale      NoHeartbeat  1      n1
NotJoined  NoNode       1      spare
Missing    NoSuchNode   2      n\[5-6\]

Need a person: 3
NODE   HOST         STATE      SINCE  WHY
n2     host-n2.lan  Unhealthy  5m\S* +gpu.xid: GPU has fallen off the bus
n1     host-n1.lan  Stale      60m    the last report said Ready, .*
spare  spare        NotJoined  5h     the instance runs, .*
\z`)
	shows(t, summed(t, p, Style{Wide: true}), `^n3 +host-n3.lan +Cordoned +ByOther .* other +BM.GPU.H100.8 +1.0.0 +ocid-n3 .*\nn9 .*\nn10 `)
	if coloured := summed(t, p, Style{Colour: true}); !strings.Contains(coloured, "\x1b[31mUnhealthy") || regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(coloured, "") != summed(t, p, Style{}) {
		t.Errorf("colour is missing, or moves the columns:\n%s", coloured)
	}
}

func TestSummaryOfALargeOutageFitsAScreen(t *testing.T) {
	var nodes []*corev1.Node
	for i := range 200 {
		nodes = append(nodes, nodetest.NewNode(fmt.Sprint("n", 2*i), nodetest.Silent))
	}
	p := fleet.Picked{Machines: machines(nil, nodes...)}
	shows(t, summed(t, p, Style{}), `^NotReady +KubeletSilent +200 +n\[0,2,.*\.\.\.$`, `^n58 .*\nand 170 more`, `!.{160}`)
	shows(t, summed(t, p, Style{Wide: true}), `,398\]$`, `^n398 `)
}

func TestDescribeShowsDevicesRemediesAndATicket(t *testing.T) {
	shows(t, described(t, judged("", nodetest.Finds("gpu.xid", nodetest.Xid79))),
		`^Name +n  host-n.lan  shown-n$`, `^State +Unhealthy  Xid79$`, `^Remedy +Reboot it\.$`, `^Timeline .* Joining for 2m0s\n .* Unhealthy$`,
		`^0000:0f:00.0 +failed +H100 +GPU-a +165$`, `^0000:2d:00.0 +ok `, `^mlx5_0 +ok +0000:0c:00.0 +rdma0$`,
		`^For a support ticket:\nInstance: ocid-n$`, `^Host serial: 2400XL$`, `^Finding: gpu.xid failed \(Xid79\).*uuid=GPU-a serial=165 .*action=reboot$`)
	shows(t, described(t, judged("")), `^State +Ready$`, "!ticket", "!no longer holds")
	shows(t, described(t, judged("", nodetest.Heard(time.Hour))), `^Reported +60m ago`, "no longer holds", `^State: Stale NoHeartbeat`)
	shows(t, described(t, judged("", nodetest.Newer)), `^Report +.*format version 2`, `^Remedy +Upgrade`)
	shows(t, described(t, fleet.Machine{}.With(fleet.Instance{ID: "a", State: "RUNNING"}).Judged(nodetest.Now)), `^State +NotJoined`, `^Instance: a$`, "!Reported")
}

const hostile = "\x1b[2J\x1b]0;title\x07\u009b31m\u202e\u2066\t\r\nforged\xff\x00"

// plant spoils every string, and gives every list and map something to spoil.
func plant(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("x" + hostile)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		plant(v.Index(0))
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		plant(key)
		plant(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				plant(v.Field(i))
			}
		}
	}
}

func planted[T any]() (value T) {
	plant(reflect.ValueOf(&value).Elem())
	return value
}

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func TestNoEscapeReachesAnyOutput(t *testing.T) {
	r, mark := planted[report.Report](), planted[fleet.Mark]()
	r.Version, r.Phase, mark.Version, mark.Stage = 1, report.Phase(hostile), 1, fleet.Out
	r.Checks = append(r.Checks, r.Checks[0])
	r.Checks[1].Name, r.Checks[1].Subject, r.Checks[1].State = "gpu."+hostile, "", result.Warning
	spoil := func(node *corev1.Node) {
		node.Spec.ProviderID, node.Status.NodeInfo, node.Annotations[report.VersionKey] = hostile, planted[corev1.NodeSystemInfo](), hostile
		node.Status.NodeInfo.BootID = ""
		for _, key := range []string{"hostname", "displayName", corev1.LabelInstanceTypeStable, "nvidia.com/cuda.driver-version.full"} {
			node.Labels[key] = hostile
		}
		for i := range node.Status.Conditions {
			node.Status.Conditions[i].Reason, node.Status.Conditions[i].Message = hostile, hostile
		}
	}
	instance := planted[fleet.Instance]()
	instance.Shape += "GPU"
	all := machines([]fleet.Instance{instance})
	for _, c := range nodetest.Verdicts {
		for _, more := range []nodetest.Change{spoil, nodetest.Annotated(report.ReportKey, asJSON(r)), nodetest.Annotated(fleet.MarkKey, asJSON(mark)), nodetest.Annotated(report.PhaseKey, hostile), nodetest.Annotated(report.CordonKey, hostile)} {
			all = append(all, judged(c.Instance, slices.Concat(c.Changes, []nodetest.Change{spoil, more})...))
		}
	}
	// JSON spells out some of them, for jq to print.
	spelt := regexp.MustCompile(`\\u00|\\[rt]|(\\n|\n)forged`)
	for _, m := range all {
		p := fleet.Picked{Machines: []fleet.Machine{m}}
		for _, text := range []string{summed(t, p, Style{}), summed(t, p, Style{Wide: true}), described(t, m), asJSON(Summarise(p)), asJSON(Describe(m)), m.Why(), m.String()} {
			text = strings.NewReplacer(`\u003c`, "", `\u003e`, "", `\u0026`, "").Replace(text)
			if !utf8.ValidString(text) || spelt.MatchString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Fatalf("got %+q", text)
			}
		}
	}
}

func TestATimeInTheFutureIsNotANegativeAge(t *testing.T) {
	m := judged("", nodetest.Heard(-time.Hour))
	p := fleet.Picked{Machines: []fleet.Machine{m}}
	shows(t, summed(t, p, Style{}), `^n .* Stale +0s `)
	shows(t, summed(t, p, Style{Wide: true}), `NoHeartbeat +0s +0s `)
	shows(t, described(t, m), `^Reported +0s ago`)
}
