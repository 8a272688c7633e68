package kmsg

import (
	"fmt"
	"strings"
)

// Event is what a line of the kernel log says.
type Event struct {
	Kind string `json:"kind"`
	// Reason is the stable name: Xid79, NVMeTimeout.
	Reason  string `json:"reason"`
	Code    int    `json:"code,omitempty"`
	Device  string `json:"device,omitempty"`
	Class   Class  `json:"class"`
	Meaning string `json:"meaning"`
	// Process is the program that an Xid names. Its owner chose the name.
	Process string `json:"process,omitempty"`
	// Check reports it. Decider, if set, is a check that reads the same state from the device, and overrules the line.
	Check   string `json:"check"`
	Decider string `json:"decider,omitempty"`
	// echo marks a second wording of an event that may be logged in both.
	echo bool
	// noReset marks the end of a recovery action that took no reset, such as draining peer traffic.
	noReset bool
}

// Title is the event in words.
func (e Event) Title() string {
	name := strings.Replace(e.Reason, "Xid", "Xid ", 1)
	switch {
	case e.Code != 0 && e.Device != "":
		return fmt.Sprintf("%s on %s: %s", name, e.Device, e.Meaning)
	case e.Code != 0:
		return name + ": " + e.Meaning
	case e.Device != "":
		return e.Device + ": " + e.Meaning
	}
	return e.Meaning
}

// subject is gpu, rdma, disk or host.
func (e Event) subject() string {
	subject, _, _ := strings.Cut(e.Check, ".")
	return subject
}

func (e Event) aboutAdapter() bool { return e.Check == "rdma.log" }
