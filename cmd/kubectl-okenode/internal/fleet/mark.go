package fleet

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes/host"
)

const (
	// MarkKey is the annotation that holds a roll's state, so that any laptop can carry on with it.
	MarkKey = "okenode.io/roll"
	// Manager is the plugin's name in a Node's managed fields.
	Manager = "kubectl-okenode"
)

// Stage is how far a roll is with a node. One that is done has no mark.
type Stage string

// The stages.
const (
	Queued Stage = "queued"
	Out    Stage = "out"
	// Parked is a node that was stopped. Its mark keeps the cordon ours until it is started.
	Parked Stage = "stopped"
)

// Mark is what a roll keeps on a Node.
type Mark struct {
	host.Versioned
	// ID is the same each time that the same command is run.
	ID      string    `json:"id"`
	Command string    `json:"command"`
	Began   time.Time `json:"began"`
	Stage   Stage     `json:"stage"`
	// Listing is set on one node while the others get their marks, as until then having none does not mean done.
	Listing bool `json:"listing,omitempty"`
	// Cordoned is set if the cordon is ours to lift.
	Cordoned bool `json:"cordoned,omitempty"`
	// Token has OCI act once, and Boots are the boot IDs that were seen before.
	Token string   `json:"token,omitempty"`
	Boots []string `json:"boots,omitempty"`
}

// markOf takes a mark that it cannot read for another command's.
func markOf(node *corev1.Node) (mark Mark) {
	if text := node.Annotations[MarkKey]; text != "" && (json.Unmarshal([]byte(text), &mark) != nil || mark.Versioned != host.V1) {
		return Mark{Command: "a command of another kubectl-okenode", Stage: Queued}
	}
	return mark
}

func cordonedBy(node *corev1.Node, mark Mark) string {
	if !node.Spec.Unschedulable {
		return ""
	}
	for _, entry := range node.ManagedFields { // someone may have lifted ours and set their own
		if entry.Manager != Manager && entry.Manager != "okenode" && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`)) {
			return report.CordonOther
		}
	}
	if daemon := (lifecycle.Cordon{Mark: node.Annotations[report.CordonKey]}); daemon.Ours() {
		return daemon.Mark
	} else if mark.Cordoned {
		return CordonRoll
	}
	return report.CordonOther
}

// CordonRoll is the cordon of one of the plugin's commands.
const CordonRoll = "roll"

// Verb is the first word of the command.
func (m Mark) Verb() string {
	verb, _, _ := strings.Cut(m.Command, " ")
	return verb
}
