// Package lifecycle decides whether the node takes new pods.
package lifecycle

import (
	"slices"
	"strings"

	"okenode/probes/result"
)

// The policies of health.cordon.
const (
	Never  = "never"
	OnJoin = "onJoin"
	Always = "always"
)

// The marks of a cordon that is ours. The annotation otherwise lists, after waived, the checks that
// a person has overruled by deciding the cordon themselves.
const (
	Join   = "join"
	Fault  = "fault"
	MIG    = "mig"
	waived = "waived:"
)

// Cordon is the Node's unschedulable flag with our annotation.
type Cordon struct {
	On   bool
	Mark string
}

// Ours reports whether the mark claims the cordon.
func (c Cordon) Ours() bool { return c.Mark == Join || c.Mark == Fault || c.Mark == MIG }

// Node is what the decision needs to know of the Node.
type Node struct {
	Cordon
	// Retaken is set if the flag was last set by someone else.
	Retaken bool
	// Joining is set for a Node that we have joined and have not reported on yet.
	Joining bool
	// Changing is set while a MIG change waits for the GPUs or has them, so that no new pod takes one.
	Changing bool
}

// Decide returns what the cordon should be.
func Decide(policy string, n Node, checks []result.Result) Cordon {
	var suspects, overruled []string
	holding, newFault, settling := false, false, false
	waivers := strings.Split(strings.TrimPrefix(n.Mark, waived), ",")
	for _, c := range checks {
		if c.About() == "cluster" || c.State.Passes() {
			continue
		}
		for _, w := range waivers {
			if name, _, _ := strings.Cut(w, "@"); name == c.Name {
				overruled = append(overruled, w)
			}
		}
		unwaived := slices.ContainsFunc(faults(c), func(f string) bool { return !slices.Contains(waivers, f) })
		newFault = newFault || c.State.Bad() && unwaived && !slices.Contains(waivers, c.Name)
		settling = settling || c.About() == "gpu" && c.Holds() && !c.State.Bad()
		// A device that gets worse may stop telling, so only passing ends a fault's cordon.
		if holding = holding || c.Holds() || n.Mark == Fault; c.Holds() || c.Echoes() { // a pause may hide the very fault that is overruled
			suspects = append(suspects, faults(c)...)
		}
	}
	// Only what would cordon again has to remember that it was overruled.
	changeOverruled := n.Changing && (n.Ours() || slices.Contains(waivers, MIG))
	leave := func(names []string) Cordon {
		if policy != Always {
			names = nil
		}
		if changeOverruled {
			names = append(names, MIG)
		}
		if len(names) == 0 {
			return Cordon{On: n.On}
		}
		return Cordon{On: n.On, Mark: waived + strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ",")}
	}
	switch {
	case n.Ours() && n.On && !n.Retaken:
		switch {
		case policy == Never:
		case holding && (n.Mark == Join || n.Mark == Fault && policy == Always):
			return n.Cordon
		case n.Changing, n.Mark == MIG && settling:
			return Cordon{On: true, Mark: MIG}
		case n.Mark == MIG && policy == Always && newFault:
			return Cordon{On: true, Mark: Fault}
		}
		return Cordon{}
	case n.Ours(): // a person has lifted ours, or made it theirs
		return leave(suspects)
	case n.On && newFault: // whoever lifts this cordon does so with these faults in view
		return leave(append(overruled, suspects...))
	case n.On:
		return leave(overruled)
	case n.Joining && n.Mark == "" && policy != Never && holding:
		return Cordon{On: true, Mark: Join}
	case policy == Always && newFault:
		return Cordon{On: true, Mark: Fault}
	case n.Changing && policy != Never && !changeOverruled:
		return Cordon{On: true, Mark: MIG}
	}
	return leave(overruled)
}

// faults names a failure by device, so that overruling one GPU's says nothing of another's.
func faults(c result.Result) (names []string) {
	if !c.State.Bad() || len(c.Devices) == 0 {
		return []string{c.Name}
	}
	for _, device := range c.Devices {
		names = append(names, c.Name+"@"+strings.ReplaceAll(device, ",", "_"))
	}
	return names
}
