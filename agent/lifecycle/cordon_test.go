package lifecycle_test

import (
	"strings"
	"testing"

	"okenode/agent/holds"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/bootstrap/step"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/result"
)

const never, onJoin, always = lifecycle.Never, lifecycle.OnJoin, lifecycle.Always

var findings = map[string]result.Finding{
	"ok": {State: result.OK}, "warning": {State: result.Warning}, "skipped": {State: result.Skipped},
	"failed": {State: result.Failed}, "blocked": {State: result.Blocked}, "waiting": {State: result.Waiting},
	"unseen": result.Unseen, "blind": result.NotChecked("gpu.driver"),
	"paused": result.Unknown.Because(result.Reason{Code: "Paused"}, ""), "newShape": result.Unknown.Because(gpu.ReasonExpectedCountUnknown, ""),
	"unreadable": result.Unknown.Because(result.Reason{Code: "CannotProbe"}, ""), "crashed": result.Unknown.Because(result.Reason{Code: "SiteCheckUnknown"}, ""),
	"running": {State: result.Running}, "after": result.Pending.Because(step.ReasonAfterOtherSteps, ""),
	"deferred": result.Waiting.Because(result.Reason{Code: "WorkloadRunning"}, ""), "noDriver": result.Skipped.Because(result.Reason{Code: "DriverNotLoaded"}, ""),
	"onlyWarns":    {State: result.Unknown, Reason: "CannotProbe", HoldsNothing: true},
	"changeFailed": result.Warning.Because(result.Reason{Code: "ChangeFailed"}, ""),
}

// machine reads "name=finding[@device]... ...". A name with a dot is a check's; +mig, +upgrade, +paused and +rebooted are what they say.
func machine(text string) lifecycle.Machine {
	m := lifecycle.Machine{Boot: "first"}
	var steps, checks []result.Result
	for _, word := range strings.Fields(text) {
		name, finding, _ := strings.Cut(word, "=")
		parts := strings.Split(finding, "@")
		res := result.Result{Name: name, Finding: findings[parts[0]].On(parts[1:]...)}
		switch {
		case name == "+mig":
			m.Holds = append(m.Holds, lifecycle.Hold{Owner: "mig", Kind: lifecycle.MIGChange, Cause: "a MIG change", AboutGPUs: true})
		case name == "+upgrade":
			m.Holds = append(m.Holds, lifecycle.Hold{Owner: "upgrade", Kind: lifecycle.Upgrade, Cause: "under way"})
		case name == "+paused":
			m.PausedByHand = true
		case name == "+rebooted":
			m.Boot = "second"
		case strings.Contains(name, "."):
			checks = append(checks, res)
		default:
			steps = append(steps, res)
		}
	}
	ofResults := holds.Machine(report.New(steps, checks))
	m.Holds, m.NotPassing = append(m.Holds, ofResults.Holds...), ofResults.NotPassing
	return m
}

func on(mark string) lifecycle.Cordon  { return lifecycle.Cordon{On: true, Mark: mark} }
func off(mark string) lifecycle.Cordon { return lifecycle.Cordon{Mark: mark} }

// with returns a Node on which these faults were seen under the cordon, and no drain.
func with(c lifecycle.Cordon, faults ...string) lifecycle.Node {
	n := lifecycle.Node{Name: "n", Cordon: c, Pods: lifecycle.Pods{Known: true}}
	if c.Ours() {
		n.Record = lifecycle.Record{Versioned: host.V1, Boot: "first", Faults: faults}
	}
	return n
}

func withPods(n lifecycle.Node, pods lifecycle.Pods) lifecycle.Node {
	n.Pods = pods
	return n
}

func retaken(n lifecycle.Node) lifecycle.Node {
	n.Retaken = true
	return n
}

var (
	joining = lifecycle.Node{Name: "n", Joining: true}
	member  = with(off(""))
	evicted = lifecycle.Pods{Known: true, Evicted: "ns/job"}
)

type decisions map[string]struct {
	policy  string
	node    lifecycle.Node
	machine string
	want    lifecycle.Cordon
}

func (cases decisions) run(t *testing.T) {
	t.Helper()
	for name, c := range cases {
		if got := lifecycle.Decide(c.policy, c.node, machine(c.machine)).Cordon; got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestANewNodeIsCordonedUntilItHasEarnedItsPods(t *testing.T) {
	held := with(on("join"))
	decisions{
		"a fit node joins open":            {always, joining, "x.a=ok x.b=warning x.c=skipped x.d=newShape x.e=blind join=ok", off("")},
		"a failure":                        {onJoin, joining, "x.a=failed", on("join")},
		"a wait":                           {onJoin, joining, "x.a=waiting", on("join")},
		"a check that has not run":         {always, joining, "x.a=unseen", on("join")},
		"a pause":                          {onJoin, joining, "x.a=paused", on("join")},
		"an unreadable kernel log":         {always, held, "host.log=unreadable gpu.xid=blind", on("join")},
		"a crashed site check":             {always, held, "site.dcgm=crashed", on("join")},
		"a step at work":                   {always, held, "join=running", on("join")},
		"a step that waits for a drain":    {always, held, "runtime=deferred join=after", on("join")},
		"a driver, and no CDI spec yet":    {always, held, "gpu.count=ok gpu.driver=ok cdi=noDriver", on("join")},
		"a CDI spec that cannot be made":   {always, held, "cdi=changeFailed", on("join")},
		"not a driver that only warns":     {always, held, "gpu.driver=warning gpu.ecc=blind cdi=noDriver", off("")},
		"not a check that could only warn": {always, held, "gpu.module=onlyWarns", off("")},
		"not the cluster's own checks":     {always, joining, "cluster.node=blocked", off("")},
		"not under never":                  {never, joining, "x.a=failed", off("")},
		"never lifts it":                   {never, held, "x.a=failed", off("")},
		"a reboot may repair it":           {always, held, "x.a=ok +rebooted", off("")},
		"an uncordon ends it":              {onJoin, with(off("join")), "x.a=failed", off("")},
	}.run(t)
}

func TestAFaultCordonsANodeInServiceUntilItHasEnded(t *testing.T) {
	held := with(on("fault"), "gpu.ecc@1")
	decisions{
		"a fault":                            {always, member, "x.a=failed", on("fault")},
		"not under onJoin":                   {onJoin, member, "x.a=failed", off("")},
		"not a restart, a pause or a step":   {always, member, "x.a=unseen x.b=waiting x.c=paused repos=failed", off("")},
		"not the cluster's checks":           {always, member, "cluster.taint=warning cluster.node=failed", off("")},
		"it outlasts a restart":              {always, held, "gpu.ecc=unseen", on("fault")},
		"and its check going blind":          {always, held, "gpu.driver=warning gpu.ecc=blind", on("fault")},
		"and waits for the other checks":     {always, held, "gpu.ecc=ok rdma.link=waiting", on("fault")},
		"and for the CDI spec":               {always, held, "gpu.ecc=ok cdi=running", on("fault")},
		"and for an upgrade":                 {always, held, "gpu.ecc=ok +upgrade", on("fault")},
		"it ends with the fault":             {always, held, "gpu.ecc=ok gpu.count=newShape runtime=deferred", off("")},
		"whatever a check set to warn hides": {always, held, "gpu.ecc=ok host.log=warning gpu.xid=blind", off("")},
		"on a shape that is new too":         {always, with(on("fault"), "gpu.count@1"), "gpu.count=newShape", off("")},
		"onJoin lifts what always has left":  {onJoin, held, "gpu.ecc=failed", off("")},
	}.run(t)
}

func TestACordonThatSomeoneMayRelyOnIsKept(t *testing.T) {
	fault, change := with(on("fault"), "gpu.xid"), with(on("mig"))
	decisions{
		"after an eviction":                            {always, withPods(fault, evicted), "gpu.xid=failed", on("kept")},
		"though the fault ends at once":                {always, withPods(fault, evicted), "gpu.xid=ok", on("kept")},
		"after a reboot":                               {always, fault, "gpu.xid=ok +rebooted", on("kept")},
		"after pods went unseen":                       {always, withPods(fault, lifecycle.Pods{Known: true, GoneUnseen: true}), "gpu.xid=ok", on("kept")},
		"after a pause for a reset":                    {always, fault, "gpu.xid=failed +paused", on("kept")},
		"but no pause for a port's":                    {always, with(on("fault"), "rdma.link"), "rdma.link=failed +paused", on("fault")},
		"not lifted before a look":                     {always, withPods(fault, lifecycle.Pods{}), "gpu.xid=ok", on("fault")},
		"MIG's after an eviction":                      {onJoin, withPods(change, evicted), "gpu.a=ok", on("kept")},
		"MIG's after a reboot":                         {onJoin, change, "gpu.a=ok +rebooted", on("kept")},
		"on a healthy node":                            {always, with(on("kept")), "gpu.xid=ok", on("kept")},
		"under any policy":                             {never, with(on("kept")), "gpu.xid=ok", on("kept")},
		"an uncordon ends the work, and not the fault": {always, with(off("kept"), "gpu.xid"), "gpu.xid=failed", on("fault")},
		"nor the wait for its verdict":                 {always, with(off("kept"), "gpu.xid"), "gpu.xid=waiting", on("fault")},
		"nor after a reboot that we slept through":     {always, with(off("fault"), "gpu.xid"), "gpu.xid=unseen +rebooted", on("fault")},
		"until a person lifts it":                      {always, with(off("kept"), "gpu.xid"), "gpu.xid=ok", off("")},
	}.run(t)
}

func TestAPersonOverrulesOnlyTheFaultsThatOurCordonWasFor(t *testing.T) {
	decisions{
		"another's stays on a fit node":     {always, with(on("")), "x.a=ok", on("")},
		"and is not claimed at the join":    {onJoin, lifecycle.Node{Cordon: on(""), Joining: true}, "x.a=failed", on("")},
		"and lifting it overrules no fault": {always, with(on("")), "x.a=failed", on("")},
		"one that was set again is theirs":  {onJoin, retaken(with(on("join"))), "x.a=ok", on("")},
		"an uncordon waives the faults":     {always, with(off("fault")), "x.a=failed@1@2 x.b=failed", off("waived:x.a@1,x.a@2,x.b")},
		"those that a restart hides too":    {always, with(off("fault"), "x.a@1"), "x.a=unseen", off("waived:x.a@1")},
		"but none that is yet to show":      {always, with(off("fault"), "x.a"), "x.a=ok x.b=waiting x.c=unseen", off("")},
		"a waiver outlasts a restart":       {always, with(off("waived:x.a@1")), "x.a=unseen", off("waived:x.a@1")},
		"and ends with its fault":           {always, with(off("waived:x.a,x.b")), "x.a=ok x.b=failed@1", off("waived:x.b")},
		"and covers no other check":         {always, with(off("waived:gpu.sxid")), "gpu.sxid=failed gpu.xid=failed", on("fault")},
		"and no other device":               {always, with(off("waived:x.a@1")), "x.a=failed@1@2", on("fault")},
		"only always keeps waivers":         {onJoin, with(off("waived:x.a")), "x.a=failed", off("")},
	}.run(t)
}

func TestAMIGChangeCordonsUntilTheGPUsAreReadyAgain(t *testing.T) {
	held := with(on("mig"))
	decisions{
		"a change":                          {onJoin, member, "+mig gpu.a=ok", on("mig")},
		"not under never":                   {never, member, "+mig gpu.a=ok", off("")},
		"which lifts it too":                {never, held, "+mig gpu.a=paused", off("")},
		"it outlasts a fault":               {always, held, "+mig rdma.a=failed", on("mig")},
		"and waits for the GPUs":            {onJoin, held, "gpu.a=waiting gpu.b=failed", on("mig")},
		"and for their CDI spec":            {onJoin, held, "gpu.a=ok cdi=running", on("mig")},
		"but for nothing else":              {onJoin, held, "gpu.a=warning gpu.b=failed rdma.a=waiting", off("")},
		"always hands it to a fault":        {always, held, "gpu.a=failed", on("fault")},
		"a fault comes first":               {always, member, "+mig gpu.a=failed", on("fault")},
		"and so does the join":              {onJoin, joining, "+mig gpu.a=paused", on("join")},
		"the join's holds through it":       {onJoin, with(on("join")), "+mig gpu.a=paused", on("join")},
		"and is handed on without a gap":    {onJoin, with(on("join")), "+mig gpu.a=ok", on("mig")},
		"as is a fault's":                   {always, with(on("fault")), "+mig gpu.a=ok", on("mig")},
		"it claims no other's cordon":       {onJoin, with(on("")), "+mig gpu.a=ok", on("")},
		"an uncordon waives the change":     {onJoin, with(off("mig")), "+mig gpu.a=paused", off("waived:mig")},
		"for as long as it lasts":           {onJoin, with(off("waived:mig")), "+mig gpu.a=ok", off("waived:mig")},
		"and no longer":                     {onJoin, with(off("waived:mig")), "gpu.a=ok", off("")},
		"that waiver covers no fault":       {always, with(off("waived:mig")), "+mig gpu.a=failed", on("fault")},
		"a fault's waiver covers no change": {always, with(off("waived:gpu.a")), "+mig gpu.a=failed", on("mig")},
	}.run(t)
}

func TestACordonWithoutARecordGetsOne(t *testing.T) {
	cordon, record := lifecycle.Read(true, map[string]string{lifecycle.MarkKey: "fault", lifecycle.RecordKey: "{damaged"})
	n := lifecycle.Node{Cordon: cordon, Record: record, Pods: lifecycle.Pods{Known: true, Count: 2}}
	got := lifecycle.Decide(always, n, machine("gpu.xid=failed@1"))
	if want := `{"version":1,"boot":"first","faults":["gpu.xid@1"],"pods":2}`; got.Cordon != on("fault") || got.Record.Encode() != want {
		t.Errorf("got %+v", got)
	}
}

func TestTheNoteSaysWhyTheCordonIsOnAndHowItEnds(t *testing.T) {
	kept := with(on("kept"))
	kept.Record.KeptBecause = "the machine was rebooted\x1b[2J"
	for _, c := range []struct {
		node          lifecycle.Node
		machine, want string
	}{
		{member, "x.a=failed", ""},
		{with(on("")), "", "not okenode's, so okenode leaves it"},
		{with(on("join")), "site.a=crashed cdi=running", "okenode's, for site.a (SiteCheckUnknown), cdi (running); it lifts when that ends, and `kubectl uncordon n` overrules it"},
		{with(on("join")), "x.a=unseen repos=unseen", "okenode's, for the first run of the checks and steps; it lifts when that ends, and `kubectl uncordon n` overrules it"},
		{with(on("mig")), "+mig gpu.a=paused", "okenode's, for a MIG change; it lifts when that ends, and `kubectl uncordon n` overrules it"},
		{kept, "x.a=failed", "okenode's, and kept because the machine was rebooted [2J; the node is still held by x.a (failed); after that, `kubectl uncordon n`"},
		{kept, "x.a=ok", "okenode's, and kept because the machine was rebooted [2J; the checks pass, so when the work on the node is done, `kubectl uncordon n`"},
		{with(off("waived:x.a@1")), "x.a=failed@1", "off: a person has overruled okenode's, in spite of x.a@1"},
	} {
		if got := lifecycle.Explain(c.node, machine(c.machine)).Note; got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestADryRunSaysWhenThereWouldBeACordon(t *testing.T) {
	for _, c := range []struct {
		policy        string
		node          lifecycle.Node
		machine, want string
	}{
		{always, member, "gpu.xid=failed", "would cordon this node now, for gpu.xid"},
		{always, member, "gpu.xid=ok", "none now; okenode cordons this node whenever a check fails"},
		{always, with(off("waived:gpu.xid")), "gpu.xid=failed", "a person has overruled"},
		{always, with(on("")), "gpu.xid=failed", "not okenode's"},
		{onJoin, member, "gpu.xid=failed", "none, in spite of gpu.xid"},
		{always, joining, "gpu.xid=failed", "would join cordoned, and stay so for gpu.xid"},
		{always, joining, "gpu.xid=ok", "would join cordoned, until"},
		{never, joining, "gpu.xid=ok", "never cordons"},
	} {
		if got := lifecycle.Forecast(c.policy, c.node, machine(c.machine)); !strings.Contains(got, c.want) {
			t.Errorf("%s, %s: got %q, want %q", c.policy, c.machine, got, c.want)
		}
	}
}
