package roll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/intstr"

	"okenode/agent/report"
	"okenode/cmd/kubectl-okenode/internal/compute"
	"okenode/cmd/kubectl-okenode/internal/fleet"
	"okenode/cmd/kubectl-okenode/internal/hostlist"
	"okenode/probes/gpu/layout"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/oci"
	"okenode/probes/result"
)

// parallel is how many nodes are looked at or marked at a time.
const parallel = 8

// Outcome is how a roll stands with one node.
type Outcome string

// The outcomes. A refused node keeps the whole roll from starting.
const (
	ToDo    Outcome = "todo"
	Done    Outcome = "done"
	Skipped Outcome = "skipped"
	Refused Outcome = "refused"
	Failed  Outcome = "failed"
)

// Target is one node of a roll.
type Target struct {
	Name     string   `json:"name"`
	Host     string   `json:"host,omitempty"`
	Instance string   `json:"instance,omitempty"`
	Outcome  Outcome  `json:"outcome"`
	Why      string   `json:"why,omitempty"`
	Evicts   []string `json:"evicts,omitempty"`
	Notes    []string `json:"notes,omitempty"`

	machine  fleet.Machine
	instance compute.Instance
	// resumed is set if its mark is of the roll that this run carries on with.
	resumed bool
	// wasCordoned is how its turn found it.
	wasCordoned bool
}

// Plan is the output of a roll, before it and after.
type Plan struct {
	host.Versioned
	Command        string `json:"command"`
	MaxUnavailable int    `json:"maxUnavailable"`
	// Resumes is when the roll began that this one carries on with.
	Resumes time.Time `json:"resumes,omitzero"`
	Nodes   []*Target `json:"nodes"`

	// leftOut names the excluded nodes that the command has not finished with.
	leftOut string
}

// Names returns those of the nodes with an outcome.
func (p *Plan) Names(outcome Outcome) (names []string) {
	for _, t := range p.Nodes {
		if t.Outcome == outcome {
			names = append(names, t.Name)
		}
	}
	return names
}

// Plan only looks. To the machines that are picked it adds those that an earlier run has marked, as
// a roll may have changed the very label that selects them.
func (r *Roll) Plan(ctx context.Context, picked, excluded []fleet.Machine) (*Plan, error) {
	p := &Plan{Versioned: host.V1, Command: r.Action.Command, Nodes: []*Target{}, leftOut: r.leftOut(excluded)}
	chosen, nodesOf := map[string]bool{}, map[string][]string{}
	key := func(m fleet.Machine) string { return m.Name + " " + m.Instance }
	for _, m := range picked {
		chosen[key(m)] = true
	}
	for _, m := range r.View.Machines() {
		nodesOf[m.Instance] = append(nodesOf[m.Instance], m.Name)
		isExcluded := slices.ContainsFunc(excluded, func(e fleet.Machine) bool { return key(e) == key(m) })
		if (chosen[key(m)] || r.unfinished(m)) && !isExcluded {
			p.Nodes = append(p.Nodes, &Target{Name: m.Name, Host: m.Host(), Instance: m.Instance, Outcome: ToDo, machine: m})
		}
	}
	earlier := r.findEarlier(p.Nodes)
	p.Resumes = earlier.began
	if err := r.refuseToGuess(p, excluded); err != nil {
		return nil, err
	}
	limit, _ := intstr.GetScaledValueFromIntOrPercent(&r.MaxUnavailable, len(p.Nodes), false) // the flag has been checked
	p.MaxUnavailable = max(1, limit)

	shapes := r.newShapeCache()
	looks, lookCtx := errgroup.WithContext(ctx)
	looks.SetLimit(parallel)
	for _, t := range p.Nodes {
		if r.settled(t, earlier) {
			continue
		}
		t.resumed = r.marked(p, t.machine)
		looks.Go(func() error {
			if err := r.look(lookCtx, t, nodesOf[t.Instance], shapes); err != nil {
				return fmt.Errorf("%s: %w", t.Name, err)
			}
			return nil
		})
	}
	if err := looks.Wait(); err != nil {
		return nil, err
	}
	return p, nil
}

// look fails only for what would fail for every node. nodes are all of those that name the instance.
func (r *Roll) look(ctx context.Context, t *Target, nodes []string, shapes *shapeCache) (err error) {
	if t.Why = r.refusal(t.machine, nodes); t.Why != "" {
		t.Outcome = Refused
		return nil
	}
	if r.Action.power != "" {
		if t.instance, err = r.Compute.Get(ctx, t.Instance); err != nil && result.In(err).Is(oci.ReasonOCINotAuthorized) {
			t.Outcome, t.Why = Refused, strings.Replace(Explain(err), t.Instance, "of the Node", 1)
			return nil
		} else if err != nil {
			return err
		}
		t.machine = t.machine.With(t.instance)
	}
	m := t.machine
	carriesOn := t.resumed && m.Mark.Stage == fleet.Out
	switch state := m.InstanceState; {
	case strings.HasPrefix(state, "TERMINAT"):
		t.Outcome, t.Why = Refused, "the instance is "+state
	case carriesOn:
		t.Notes = append(t.Notes, "it is out already, and the roll goes on where it was")
	case r.Action.Command == "reboot" && state != compute.Running, r.Action.config != "" && m.State == fleet.Stopped:
		t.Outcome, t.Why = Refused, "the instance is "+cmp.Or(state, compute.Stopped)+"; `kubectl okenode start` starts a stopped one"
	case layoutState(m, r.Action.config) == "failed": // the daemon would not try again
		t.Outcome, t.Why = Refused, r.Action.failure(m)
	case r.Action.begun(m) && !r.hasCordonToLift(m):
		t.Outcome, t.Why = Skipped, "it is "+cmp.Or(r.Action.config, state)+" already"
	}
	stillToAsk := !r.Action.begun(m) || r.Action.traceless && !carriesOn
	if t.Outcome == ToDo && stillToAsk {
		r.planDisks(ctx, t, shapes)
	}
	if t.Outcome != ToDo || m.Node == nil {
		return nil
	}
	switch {
	case !r.Action.returns:
		noteBill(t, shapes.billing(ctx, t.instance))
	case m.Cordon == report.CordonOther:
		t.Notes = append(t.Notes, "someone else's cordon stays on it, and counts against --max-unavailable")
	case m.Cordon == fleet.CordonKept:
		t.Notes = append(t.Notes, "its cordon is kept for a person to lift, and counts against --max-unavailable")
	}
	if m.State == fleet.NotOffering && r.Action.drains && r.Action.returns {
		t.Notes = append(t.Notes, "it does not offer its GPUs, and counts against --max-unavailable until it does")
	}
	if !r.Action.drains {
		return nil
	}
	if m.Silent() && m.InstanceState == compute.Running {
		t.Notes = append(t.Notes, "its kubelet is silent, so a drain cannot end what may still run there")
	}
	pods, err := r.evictable(ctx, m)
	if t.Evicts = podNames(pods); errors.Is(err, errUndrainable) {
		t.Outcome, t.Why = Refused, err.Error()
		return nil
	}
	return err
}

// hasCordonToLift is for a node that has had the action already, and may still be out for an earlier command.
func (r *Roll) hasCordonToLift(m fleet.Machine) bool {
	return m.Mark.Unfinished() || m.Mark.Stage == fleet.Parked && r.Action.returns
}

func (r *Roll) refusal(m fleet.Machine, nodes []string) string {
	_, badID := oci.ParseID("instance", m.Instance)
	switch other := m.Mark.Unfinished() && m.Mark.ID != r.ID; {
	case m.Node == nil && r.Action.drains:
		return "it has no Node, so nothing tells what runs on it; use OCI's console"
	case m.Node != nil && !m.Managed():
		return "okenode does not report on it, so nothing would tell whether it is healthy"
	case other && !r.StartOver:
		return fmt.Sprintf("`%s` has not finished with it; run that again as it was written, or give --start-over", m.Mark.Command)
	case m.Unread.State != "" && r.Action.returns:
		return m.Unread.Message + ". " + m.Unread.Remedy
	case r.Action.power != "" && badID != nil:
		return "neither its provider ID nor its report names an instance"
	case r.Action.power != "" && m.Report.Instance != "" && m.Report.Instance != m.Instance:
		return "its provider ID and its report name different instances; see `okenode status` on the machine"
	case r.Action.power != "" && len(nodes) > 1: // the other's pods would lose their power
		return "the Nodes " + hostlist.Fold(nodes) + " name the same instance; delete the one that is left over"
	}
	if cards := cardsOf(m); !r.CustomLayout && len(cards) > 0 && r.Action.config != "" {
		if _, err := (layout.File{}).Resolve(r.Action.config, cards); err != nil {
			return fmt.Sprintf("on %s, %v (--custom if the nodes' own layouts have it)", m.Shape, err)
		}
	}
	return ""
}

func cardsOf(m fleet.Machine) []layout.Card { return layout.OfShape(instance.ShapeNamed(m.Shape)) }

// Layouts returns the names that a machine's shape has.
func Layouts(m fleet.Machine) []string { return layout.File{}.Names(cardsOf(m)) }

// Explain is an error with its remedy, if it has one.
func Explain(err error) string {
	text := fleet.Clean(err.Error())
	if remedy := result.In(err).Remedy; remedy != "" {
		return strings.TrimSuffix(text, ".") + ". " + fleet.Clean(remedy)
	}
	return text
}

// Print says each thing once, for all of the nodes that it holds for. A wide one names each pod.
func (p *Plan) Print(w io.Writer, wide bool) error {
	var out strings.Builder // one write, which progress on stderr cannot split
	t, said, pods := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0), map[string][]string{}, 0
	for _, n := range p.Nodes {
		line := string(n.Outcome) + "\t" + n.Why
		if n.Outcome == ToDo {
			line, pods = string(ToDo)+"\t"+p.Command, pods+len(n.Evicts)
			for _, note := range n.Notes {
				said["note\t"+note] = append(said["note\t"+note], n.Name)
			}
		}
		said[line] = append(said[line], n.Name)
	}
	if !p.Resumes.IsZero() {
		fmt.Fprintf(t, "Carrying on with the roll that began at %s; --start-over would begin anew.\n", p.Resumes.Local().Format(time.DateTime))
	}
	for _, line := range slices.Backward(slices.Sorted(maps.Keys(said))) {
		kind, text, _ := strings.Cut(line, "\t")
		fmt.Fprintf(t, "%s\t%d\t%s\n", kind, len(said[line]), strings.TrimSuffix(hostlist.Fold(said[line])+": "+text, ": "))
	}
	for _, n := range p.Nodes {
		if n.Outcome == ToDo && wide && len(n.Evicts) > 0 {
			fmt.Fprintf(t, "evicts\t%d\t%s: %s\n", len(n.Evicts), n.machine, strings.Join(n.Evicts, ", "))
		}
	}
	if todo := len(p.Names(ToDo)); todo > 0 {
		fmt.Fprintf(t, "Nodes to do: %d, at most %d at a time. Pods to evict: %d.\n", todo, p.MaxUnavailable, pods)
	}
	_ = t.Flush() // a Builder takes everything
	_, err := io.WriteString(w, out.String())
	return err
}
