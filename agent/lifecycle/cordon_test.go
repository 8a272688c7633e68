package lifecycle_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"okenode/agent/lifecycle"
	"okenode/probes/result"
)

var findings = map[string]result.Finding{
	"ok": {State: result.OK}, "warning": {State: result.Warning}, "skipped": {State: result.Skipped},
	"failed": {State: result.Failed}, "blocked": {State: result.Blocked}, "waiting": {State: result.Waiting},
	"unseen": result.Unseen, "echo": result.NotChecked("gpu.driver"),
	"paused": result.Unknown.Because("Paused", ""), "unsure": result.Unknown.Because("ExpectedCountUnknown", ""),
}

// checks reads "name=finding[@device]... ...".
func checks(text string) (all []result.Result) {
	for _, word := range strings.Fields(text) {
		name, finding, _ := strings.Cut(word, "=")
		words := strings.Split(finding, "@")
		all = append(all, result.Result{Name: name, Finding: findings[words[0]].On(words[1:]...)})
	}
	return all
}

func on(mark string) lifecycle.Cordon  { return lifecycle.Cordon{On: true, Mark: mark} }
func off(mark string) lifecycle.Cordon { return lifecycle.Cordon{Mark: mark} }

func TestDecide(t *testing.T) {
	const never, onJoin, always = lifecycle.Never, lifecycle.OnJoin, lifecycle.Always
	type node = lifecycle.Node
	joining, member := node{Joining: true}, node{}
	changing := func(c lifecycle.Cordon) node { return node{Cordon: c, Changing: true} }
	for name, c := range map[string]struct {
		policy string
		node   node
		checks string
		want   lifecycle.Cordon
	}{
		"a fit node joins open":                  {onJoin, joining, "a=ok b=warning c=skipped d=unsure e=echo", off("")},
		"a failure holds a new node":             {onJoin, joining, "a=ok b=failed", on("join")},
		"so does a wait":                         {onJoin, joining, "a=waiting", on("join")},
		"so does a check that has not run":       {always, joining, "a=unseen", on("join")},
		"so does a pause":                        {onJoin, joining, "a=paused", on("join")},
		"the cluster's own checks do not":        {always, joining, "cluster.node=blocked", off("")},
		"never leaves a new node open":           {never, joining, "a=failed", off("")},
		"a member is exempt":                     {onJoin, member, "a=failed", off("")},
		"always cordons a member for a fault":    {always, member, "a=failed", on("fault")},
		"but not for a restart or a pause":       {always, member, "a=unseen b=waiting c=paused", off("")},
		"ours outlasts a restart":                {onJoin, node{Cordon: on("join")}, "a=unseen", on("join")},
		"ours outlasts a pause":                  {always, node{Cordon: on("fault")}, "a=paused b=echo", on("fault")},
		"ours ends when nothing holds":           {onJoin, node{Cordon: on("join")}, "a=warning b=unsure c=echo", off("")},
		"a fault's outlasts not knowing":         {always, node{Cordon: on("fault")}, "a=unsure", on("fault")},
		"never lifts ours":                       {never, node{Cordon: on("join")}, "a=failed", off("")},
		"onJoin lifts what always has left":      {onJoin, node{Cordon: on("fault")}, "a=failed", off("")},
		"another's stays on a fit node":          {always, node{Cordon: on("")}, "a=ok", on("")},
		"another's is not claimed at the join":   {onJoin, node{Cordon: on(""), Joining: true}, "a=failed", on("")},
		"another's remembers the faults in view": {always, node{Cordon: on("waived:b")}, "a=failed b=failed", on("waived:a,b")},
		"one that was set again is another's":    {onJoin, node{Cordon: on("join"), Retaken: true}, "a=ok", on("")},
		"an uncordon ends the hold":              {onJoin, node{Cordon: off("join")}, "a=failed", off("")},
		"an uncordon waives what held":           {always, node{Cordon: off("fault")}, "b=failed a=unseen c=ok d=unsure", off("waived:a,b")},
		"and what a pause hides":                 {always, node{Cordon: off("fault")}, "a=paused b=echo", off("waived:a,b")},
		"a waiver outlasts a restart":            {always, node{Cordon: off("waived:a")}, "a=unseen b=unseen", off("waived:a")},
		"a waiver ends with its fault":           {always, node{Cordon: off("waived:a,b")}, "a=ok b=failed", off("waived:b")},
		"a waiver covers no other fault":         {always, node{Cordon: off("waived:gpu.sxid")}, "gpu.sxid=failed gpu.xid=failed", on("fault")},
		"an uncordon waives a fault by device":   {always, node{Cordon: off("fault")}, "a=failed@1@2", off("waived:a@1,a@2")},
		"which holds for that device":            {always, node{Cordon: off("waived:a@1,a@2")}, "a=failed@1", off("waived:a@1,a@2")},
		"and through a restart":                  {always, node{Cordon: off("waived:a@1")}, "a=unseen", off("waived:a@1")},
		"but not for another":                    {always, node{Cordon: off("waived:a@1")}, "a=failed@1@2", on("fault")},
		"only always keeps waivers":              {onJoin, node{Cordon: off("waived:a")}, "a=failed", off("")},

		"a MIG change cordons":                  {onJoin, changing(off("")), "gpu.a=ok", on("mig")},
		"but not under never":                   {never, changing(off("")), "gpu.a=ok", off("")},
		"which lifts its cordon too":            {never, changing(on("mig")), "gpu.a=paused", off("")},
		"a change's outlasts a fault":           {always, changing(on("mig")), "rdma.a=failed", on("mig")},
		"and holds until the GPUs have settled": {onJoin, node{Cordon: on("mig")}, "gpu.a=waiting gpu.b=failed", on("mig")},
		"but waits for nothing else":            {onJoin, node{Cordon: on("mig")}, "gpu.a=warning gpu.b=failed rdma.a=waiting", off("")},
		"always hands a change's to a fault":    {always, node{Cordon: on("mig")}, "gpu.a=failed", on("fault")},
		"a fault comes before a change":         {always, changing(off("")), "gpu.a=failed", on("fault")},
		"and so does the join":                  {onJoin, node{Joining: true, Changing: true}, "gpu.a=paused", on("join")},
		"the join's holds through a change":     {onJoin, changing(on("join")), "gpu.a=paused", on("join")},
		"and is handed to it without a gap":     {onJoin, changing(on("join")), "gpu.a=ok", on("mig")},
		"as is a fault's":                       {always, changing(on("fault")), "gpu.a=ok", on("mig")},
		"a change claims no other's cordon":     {onJoin, changing(on("")), "gpu.a=ok", on("")},
		"an uncordon waives the change":         {onJoin, changing(off("mig")), "gpu.a=paused", off("waived:mig")},
		"for as long as it lasts":               {onJoin, changing(off("waived:mig")), "gpu.a=ok", off("waived:mig")},
		"and no longer":                         {onJoin, node{Cordon: off("waived:mig")}, "gpu.a=ok", off("")},
		"a change's waiver covers no fault":     {always, changing(off("waived:mig")), "gpu.a=failed", on("fault")},
		"a fault's waiver covers no change":     {always, changing(off("waived:gpu.a")), "gpu.a=failed", on("mig")},
		"the cluster's checks never cordon":     {always, member, "cluster.taint=warning cluster.node=failed", off("")},
	} {
		if got := lifecycle.Decide(c.policy, c.node, checks(c.checks)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

// world is a Node, its checks and what a person has done. It knows whose cordon it is without the mark.
type world struct {
	policy string
	node   lifecycle.Node
	states map[string]string
	theirs bool
	// overruled are the faults that a person uncordoned in spite of, and that have not passed since.
	overruled map[string]bool
	// known are the faults that the daemon has seen and that have not passed since.
	known map[string]bool
	// changeOverruled is set once a person has lifted our cordon in the MIG change that is under way.
	changeOverruled bool
}

func (w *world) checks() (all []result.Result) {
	for _, name := range slices.Sorted(maps.Keys(w.states)) {
		all = append(all, result.Result{Name: name, Finding: findings[w.states[name]]})
	}
	return all
}

func (w *world) restart() {
	for name := range w.states {
		w.states[name] = "unseen"
	}
}

func (w *world) uncordon() {
	for name := range w.known {
		if f := findings[w.states[name]]; w.node.On && (f.State.Bad() || w.node.Ours() && (f.Holds() || f.Echoes())) {
			w.overruled[name] = true
		}
	}
	w.changeOverruled = w.changeOverruled || w.node.Ours() && w.node.Changing
	w.node.On, w.node.Retaken, w.theirs = false, false, false
}

func (w *world) cordon() {
	if !w.node.On {
		w.node.On, w.node.Retaken, w.theirs = true, true, true
	}
}

func (w *world) act(random *rand.Rand) string {
	switch random.IntN(14) {
	case 0:
		w.restart()
		return "restart"
	case 1:
		w.cordon()
		return "cordon"
	case 2:
		w.uncordon()
		return "uncordon"
	case 3:
		w.uncordon()
		w.restart()
		return "uncordon while down"
	case 4:
		w.uncordon()
		w.cordon()
		w.restart()
		return "uncordon and cordon while down"
	case 5:
		if w.node.Ours() {
			w.node.Mark, w.theirs = "", true
		}
		return "take over"
	case 6, 7:
		w.node.Changing, w.changeOverruled = !w.node.Changing, false
		return fmt.Sprint("changing=", w.node.Changing)
	}
	name, kinds := fmt.Sprint("gpu.", random.IntN(3)), append(slices.Sorted(maps.Keys(findings)), "ok", "ok", "ok", "failed", "failed")
	w.states[name] = kinds[random.IntN(len(kinds))]
	return name + "=" + w.states[name]
}

// decide returns the rule that the decision breaks, if any.
func (w *world) decide() string {
	holding, settling, newFault, everyFaultNew := false, false, false, true
	for _, c := range w.checks() {
		if c.State.Passes() {
			delete(w.overruled, c.Name)
			delete(w.known, c.Name)
		} else if c.State.Bad() {
			w.known[c.Name], newFault = true, newFault || !w.overruled[c.Name]
			everyFaultNew = everyFaultNew && !strings.Contains(w.node.Mark, c.Name)
		}
		holding = holding || c.Holds() || w.node.Mark == lifecycle.Fault && !c.State.Passes()
		settling = settling || c.Holds() && !c.State.Bad()
	}
	if w.node.Mark == lifecycle.MIG {
		holding = settling || newFault && w.policy == lifecycle.Always
	}
	before, got := w.node, lifecycle.Decide(w.policy, w.node, w.checks())
	w.node.Cordon, w.node.Joining = got, false
	forChange := before.Changing && !w.changeOverruled && w.policy != lifecycle.Never
	switch cordons := got.On && !before.On; {
	case w.theirs && (!got.On || got.Ours()):
		return "someone else's cordon is undone or claimed"
	case cordons && !got.Ours():
		return "our cordon has no mark"
	case !got.On && forChange:
		return "a pod can land during a MIG change"
	case cordons && got.Mark == lifecycle.MIG && !forChange:
		return "a cordon is for no change, or for one that was overruled"
	case cordons && got.Mark != lifecycle.MIG && (w.policy == lifecycle.Never || w.policy == lifecycle.OnJoin && !before.Joining):
		return "the policy allows no cordon"
	case cordons && got.Mark != lifecycle.MIG && !before.Joining && !newFault:
		return "an uncordon is fought"
	case got.On && !w.theirs && !holding && !before.Changing:
		return "a fit node is held"
	case !got.On && holding && w.policy != lifecycle.Never && (before.Joining || before.On):
		return "an unfit node is let go"
	case !got.On && w.policy == lifecycle.Always && newFault && everyFaultNew && !before.Ours():
		return "a new fault is not cordoned"
	case lifecycle.Decide(w.policy, w.node, w.checks()) != got:
		return "the decision does not settle"
	}
	if got.On && !before.On { // a new cordon is a new question
		clear(w.overruled)
		w.changeOverruled = false
	}
	return ""
}

func TestNoHistoryBreaksTheRules(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := world{
			policy: []string{lifecycle.Never, lifecycle.OnJoin, lifecycle.Always}[seed%3], node: lifecycle.Node{Joining: random.IntN(2) == 0},
			states: map[string]string{"gpu.0": "ok", "gpu.1": "ok", "gpu.2": "ok"}, overruled: map[string]bool{}, known: map[string]bool{},
		}
		var history []string
		for range 40 {
			history = append(history, w.act(random))
			if broken := w.decide(); broken != "" {
				t.Fatalf("seed %d, %s: %s, with %+v after %q", seed, w.policy, broken, w.node, history)
			}
		}
	}
}
