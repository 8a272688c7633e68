package fleet

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"okenode/probes/result"
	"okenode/test/nodetest"
)

// conditions are the machines that the tables name.
func conditions() map[string]Machine {
	byRoll := nodetest.CordonedAs(Manager)
	noAnswer := result.Unknown.Because(result.Reason{Code: "NVMLTimeout"}, "hangs")
	return map[string]Machine{
		"ready":    judged(""),
		"cordoned": judged("", nodetest.CordonedAs("kubectl")),
		"silent":   judged("", nodetest.Silent),
		"gone":     {},
		"sick":     judged("", nodetest.Finds("gpu.xid", noAnswer)), // it still takes pods
		"noGPUs":   judged("", nodetest.Offers(0)),
		"out":      judged("", byRoll, nodetest.Marked("reboot", "out")),
		"outSick":  judged("", byRoll, nodetest.Marked("reboot", "out"), nodetest.Finds("gpu.xid", nodetest.Xid79)),
		"backSick": judged("", byRoll, nodetest.UnderRoll(`"boots":["old"]`), nodetest.Finds("gpu.xid", nodetest.Xid79)),
	}
}

// membersOf reads words such as "active:out". A word without a role is queued.
func membersOf(machines map[string]Machine, words []string) []Member {
	var members []Member
	for i, word := range words {
		role, name, hasRole := strings.Cut(word, ":")
		if !hasRole {
			role, name = "queued", word
		}
		m, known := machines[name]
		if !known {
			panic("no machine is " + name)
		}
		members = append(members, Member{
			Name: strconv.Itoa(i), Machine: m,
			Queued: role == "queued" || role == "resumed", Active: role == "active", WasOut: role == "resumed",
		})
	}
	return members
}

func TestAdmitStartsWhatTheBudgetAllows(t *testing.T) {
	reboot, machines := Reboot(false), conditions()
	for _, c := range []struct {
		name        string
		action      Action
		limit       int
		members     string
		start       []int
		obstacle    Obstacle
		unavailable string
	}{
		{"nothing is queued", reboot, 1, "done:ready", nil, "", ""},
		{"all fit", reboot, 3, "ready ready", []int{0, 1}, "", ""},
		{"in order up to the limit", reboot, 2, "ready ready ready", []int{0, 1}, BudgetInUse, ""},
		{"active nodes count", reboot, 2, "active:out ready ready", []int{1}, BudgetInUse, ""},
		{"even before their cordon shows", reboot, 1, "active:ready ready", nil, BudgetInUse, ""},
		{"a done node in service does not count", reboot, 1, "done:ready ready", []int{1}, "", ""},
		{"a done node that is cordoned counts", reboot, 1, "done:cordoned ready", nil, OthersUnavailable, "0"},
		{"so does one without a Node", reboot, 1, "done:gone ready", nil, OthersUnavailable, "0"},
		{"and one without GPUs", reboot, 1, "done:noGPUs ready", nil, OthersUnavailable, "0"},
		{"unless the layout leaves none", MIG("all-enabled"), 1, "done:noGPUs ready", []int{1}, "", ""},
		{"what they leave is used", reboot, 2, "done:silent ready ready", []int{1}, OthersUnavailable, "0"},
		{"a node that is down goes first", reboot, 1, "ready silent", []int{1}, BudgetInUse, ""},
		{"even with the budget overdrawn", reboot, 1, "done:silent ready cordoned", []int{2}, BudgetInUse, "0"},
		{"but not all at once", reboot, 1, "silent silent", []int{0}, BudgetInUse, "1"},
		{"a sick node goes before a healthy one", reboot, 1, "ready sick", []int{1}, BudgetInUse, ""},
		{"sick nodes do not block each other", reboot, 1, "sick sick", []int{0}, BudgetInUse, "1"},
		{"a sick node waits for those that are down", reboot, 1, "done:cordoned sick", nil, OthersUnavailable, "0 1"},
		{"an earlier run's node goes first", reboot, 1, "silent resumed:out", []int{1}, BudgetInUse, "0"},
		{"a failing node holds the rest", reboot, 3, "active:backSick ready silent", nil, NodeFailing, "2"},
		{"but not an earlier run's", reboot, 3, "active:backSick ready resumed:out", []int{2}, NodeFailing, ""},
		{"a resumed node that fails holds the rest", reboot, 2, "ready resumed:backSick", []int{1}, NodeFailing, ""},
		{"a fault from before the reboot does not", reboot, 2, "active:outSick ready", []int{1}, "", ""},
		{"stop ignores those that are out", Stop(false), 1, "done:silent ready silent", []int{1}, BudgetInUse, ""},
		{"so does start", Start(), 3, "silent gone silent", []int{0, 1, 2}, "", ""},
	} {
		members := membersOf(machines, strings.Fields(c.members))
		got := Admit(members, Budget{Action: c.action, MaxUnavailable: c.limit})
		if !slices.Equal(got.Start, c.start) || got.Obstacle != c.obstacle || strings.Join(got.Unavailable, " ") != c.unavailable {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

func TestAdmitStartsNothingOnAStaleView(t *testing.T) {
	members := membersOf(conditions(), []string{"ready", "resumed:out", "silent"})
	for _, action := range []Action{Reboot(false), Stop(false), Start(), MIG("all-disabled")} {
		got := Admit(members, Budget{Action: action, MaxUnavailable: 3, ViewIsStale: true})
		if len(got.Start) > 0 || len(got.Waiting) != 3 || got.Obstacle != StaleView {
			t.Errorf("%s: got %+v", action.Command, got)
		}
	}
}

func TestAdmitNeverTakesAServingNodePastTheBudget(t *testing.T) {
	machines, random := conditions(), rand.New(rand.NewPCG(5, 6))
	kinds := strings.Fields("ready ready ready sick noGPUs cordoned silent gone resumed:out " +
		"done:ready done:cordoned done:sick active:out active:backSick")
	for range 3000 {
		words := make([]string, 1+random.IntN(8))
		for i := range words {
			words[i] = kinds[random.IntN(len(kinds))]
		}
		members, limit := membersOf(machines, words), 1+random.IntN(4)
		got := Admit(members, Budget{Action: Reboot(false), MaxUnavailable: limit})
		queued, out, tookServing := 0, 0, false
		for i, member := range members {
			serving := member.Machine.Node != nil && member.Machine.TakesPods()
			starts := slices.Contains(got.Start, i)
			if starts || !serving {
				out++
			}
			if member.Queued {
				queued++
			}
			tookServing = tookServing || starts && serving
		}
		if tookServing && out > limit || len(got.Start)+len(got.Waiting) != queued {
			t.Fatalf("%v with a limit of %d: got %+v", words, limit, got)
		}
	}
}
