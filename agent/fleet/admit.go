package fleet

import "slices"

// Member is one machine of a roll, as it is now.
type Member struct {
	Name string
	// Machine has no Node if the cluster has none for it.
	Machine Machine
	// Queued is set while it waits to start, and Active while the roll is working on it.
	// One that is neither, as it is done or skipped, still counts against the budget if it is unavailable.
	Queued, Active bool
	// WasOut is set if an earlier run left it out of service.
	WasOut bool
}

// Budget limits how many machines a roll may have out of service.
type Budget struct {
	Action         Action
	MaxUnavailable int
	// ViewIsStale is set if the members may be out of date, as when the API server is away.
	ViewIsStale bool
}

// Obstacle is why queued members may not start.
type Obstacle string

// The obstacles.
const (
	// StaleView: nothing starts on old information.
	StaleView Obstacle = "the Nodes may be out of date"
	// BudgetInUse: the roll's own nodes take up the budget.
	BudgetInUse Obstacle = "the roll has as many nodes out as it may"
	// OthersUnavailable: nodes that are unavailable for other reasons take up the rest of it.
	OthersUnavailable Obstacle = "other nodes are unavailable"
	// NodeFailing: a node has come back unhealthy, and may be about to halt the roll.
	NodeFailing Obstacle = "a node has come back unhealthy"
)

// Admission is Admit's answer. Members are given by their index.
type Admission struct {
	// Start may all start now, and Waiting are the other queued members.
	Start, Waiting []int
	// Obstacle is why Waiting must wait.
	Obstacle Obstacle
	// Unavailable names the members that count against the budget although the roll is not working on them.
	Unavailable []string
}

// Admit says which of the queued members may start now, and why the others may not.
func Admit(members []Member, budget Budget) Admission {
	queue := queueOf(members)
	if len(queue) == 0 {
		return Admission{}
	}
	if budget.ViewIsStale {
		return Admission{Waiting: queue, Obstacle: StaleView}
	}
	var admission Admission
	use := budgetUse{Budget: budget, members: members, unavailable: map[int]bool{}, down: map[int]bool{}}
	for i := range members {
		use.count(i)
	}
	for len(queue) > 0 {
		place, obstacle := use.choose(queue)
		if obstacle != "" {
			admission.Waiting, admission.Obstacle = queue, obstacle
			break
		}
		use.activate(queue[place])
		admission.Start = append(admission.Start, queue[place])
		queue = slices.Delete(queue, place, place+1)
	}
	for i, member := range members {
		if use.unavailable[i] {
			admission.Unavailable = append(admission.Unavailable, member.Name)
		}
	}
	return admission
}

// queueOf puts first what an earlier run left out of service, so that it is never out beside a full set of new ones.
func queueOf(members []Member) []int {
	var first, rest []int
	for i, member := range members {
		if !member.Queued {
			continue
		}
		if member.WasOut {
			first = append(first, i)
		} else {
			rest = append(rest, i)
		}
	}
	return append(first, rest...)
}

// budgetUse is who takes up the budget.
type budgetUse struct {
	Budget
	members []Member
	active  int
	// failing is set if an active member has come back unhealthy.
	failing bool
	// unavailable has the inactive members that are not in service, and down those of them that take no pods.
	unavailable, down map[int]bool
}

func (u *budgetUse) count(i int) {
	if u.members[i].Active {
		u.activate(i)
		return
	}
	if !u.Action.cycles() {
		return
	}
	m := u.members[i].Machine
	if m.Node == nil {
		u.unavailable[i], u.down[i] = true, true
		return
	}
	if u.Action.inService(m) {
		return
	}
	u.unavailable[i] = true
	if !m.TakesPods() {
		u.down[i] = true
	}
}

func (u *budgetUse) activate(i int) {
	u.active++
	delete(u.unavailable, i)
	delete(u.down, i)
	m := u.members[i].Machine
	if !u.Action.cycles() || m.Mark.Stage != Out {
		return
	}
	if u.Action.ended(m) && u.Action.failure(m) != "" {
		u.failing = true
	}
}

// choose returns the place in the queue of the member that goes next, or why none may.
func (u *budgetUse) choose(queue []int) (int, Obstacle) {
	if u.active >= u.MaxUnavailable {
		return 0, BudgetInUse
	}
	if u.failing {
		if u.members[queue[0]].WasOut {
			return 0, ""
		}
		return 0, NodeFailing
	}
	// Taking a node that is down makes nothing worse. One that is unhealthy but still takes pods goes before
	// the healthy ones, as long as those that are down leave room for it.
	roomBesideTheDown := u.active+len(u.down) < u.MaxUnavailable
	for place, i := range queue {
		fits := u.unavailable[i] && roomBesideTheDown
		if u.down[i] || fits {
			return place, ""
		}
	}
	if u.active+len(u.unavailable) < u.MaxUnavailable {
		return 0, ""
	}
	return 0, OthersUnavailable
}
