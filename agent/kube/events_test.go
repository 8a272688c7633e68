package kube_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"okenode/probes/result"
)

// awaitEvent returns the Node's events, once one has the reason and count, and that one.
func (m *machine) awaitEvent(reason string, count int32) ([]corev1.Event, corev1.Event) {
	m.Helper()
	var list corev1.EventList
	i := -1
	m.await(fmt.Sprint(count, " of the event ", reason), func() bool {
		list = corev1.EventList{}
		m.must(json.Unmarshal([]byte(m.kubectl("get", "events", "--field-selector=involvedObject.name="+m.name, "-o", "json")), &list))
		i = slices.IndexFunc(list.Items, func(e corev1.Event) bool { return e.Reason == reason && e.Count == count })
		return i >= 0
	})
	return list.Items, list.Items[i]
}

func TestEventsWaitForTheNodeAndRepeatsAreMerged(t *testing.T) {
	m := newMachine(t)
	fault := result.Notice{State: result.Failed, Reason: "Xid79", Message: "off the bus"}
	m.events <- fault
	m.events <- result.Notice{State: result.OK, Reason: "Recovered", Message: "it is back"}
	m.events <- fault
	m.start()
	m.awaitFinding(result.Pending, "NotJoined")
	m.bootstrap(api.URL)
	m.register("")
	all, merged := m.awaitEvent("Xid79", 2)
	if _, recovered := m.awaitEvent("Recovered", 1); len(all) != 2 || merged.Type != corev1.EventTypeWarning || recovered.Type != corev1.EventTypeNormal {
		t.Errorf("got %+v", all)
	}
	m.mentions(m.kubectl("describe", "node", m.name), "Xid79", "off the bus", "x2 over")

	m.kubectl("delete", "event", merged.Name) // as when it expires
	m.events <- fault
	m.awaitEvent("Xid79", 3)
}

func TestAFloodOfWarningsIsCutShortAndCannotCrowdOutAFault(t *testing.T) {
	m := joined(t, "")
	for i := range 200 {
		m.events <- result.Notice{State: result.Warning, Reason: "Noise", Message: fmt.Sprint(i)}
	}
	m.events <- result.Notice{State: result.Failed, Reason: "Xid79", Message: "off the bus"}
	m.start()
	if all, _ := m.awaitEvent("Xid79", 1); len(all) > 25 {
		t.Errorf("%d events reached the API server", len(all))
	}
}
