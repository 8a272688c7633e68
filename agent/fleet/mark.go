package fleet

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"okenode/probes/host"
)

const (
	// MarkKey is the annotation that holds a roll's state, so that any laptop can continue it.
	MarkKey = "okenode.io/roll"
	// Manager is the plugin's name in a Node's managed fields.
	Manager = "kubectl-okenode"
	// daemonManager is the daemon's.
	daemonManager = "okenode"
)

// Stage is how far a roll is with a node. One that is done and uncordoned has no mark.
type Stage string

// The stages.
const (
	// Queued is a node that the roll has not touched yet.
	Queued Stage = "queued"
	// Out is a node that the roll has taken out of service.
	Out Stage = "out"
	// Parked is a node that was stopped. Its mark keeps the cordon ours until it is started.
	Parked Stage = "stopped"
	// Kept is a node that is done but for its cordon. Its mark says why, until a person lifts that.
	Kept Stage = "kept"
)

// Mark is what a roll keeps on a Node.
type Mark struct {
	host.Versioned
	// ID is the same each time that the same command is run.
	ID      string    `json:"id"`
	Command string    `json:"command"`
	Began   time.Time `json:"began"`
	Stage   Stage     `json:"stage"`
	// Listing is set on one node while the others get their marks, and so before any node is touched.
	Listing bool `json:"listing,omitempty"`
	// Receipts is set by a roll that leaves a Receipt on each node that it has rebooted.
	Receipts bool `json:"receipts,omitempty"`
	RollCordon
	// OfferedNone is set if the Node offered no GPUs when the roll claimed it.
	OfferedNone bool `json:"offeredNone,omitempty"`
	// Token identifies the claim on a node that is Out. It also has OCI act only once.
	Token string `json:"token,omitempty"`
	// Boots are the boot IDs that were seen before the action, or the last one of a Parked node.
	Boots []string `json:"boots,omitempty"`
}

// Unfinished reports whether the roll has work left on the node. That includes a stage that is not known here.
func (m Mark) Unfinished() bool { return !slices.Contains([]Stage{"", Parked, Kept}, m.Stage) }

// OnlyWaits reports whether the node only awaits its turn in a roll, which may have been abandoned.
// Such a mark does not keep a repair away.
func (m Mark) OnlyWaits() bool {
	isReadable := m.Versioned == host.V1
	return isReadable && m.Stage == Queued && !m.Cordoned
}

func (m Mark) isNewBoot(boot string) bool { return boot != "" && !slices.Contains(m.Boots, boot) }

// markOf treats a mark that it cannot read as another command's, so that the node is left alone.
func markOf(node *corev1.Node) Mark {
	text := node.Annotations[MarkKey]
	if text == "" {
		return Mark{}
	}
	var mark Mark
	if json.Unmarshal([]byte(text), &mark) != nil || mark.Versioned != host.V1 {
		return Mark{Command: "a command of another kubectl-okenode", Stage: Queued}
	}
	return mark
}

// storeIn removes the annotation for a mark without a stage.
func (m Mark) storeIn(node *corev1.Node) {
	if m.Stage == "" {
		delete(node.Annotations, MarkKey)
		return
	}
	data, _ := json.Marshal(m) // it holds nothing that cannot be marshalled
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, MarkKey, string(data))
}

// Typed is the command as a person types it, without its nodes and options, in backquotes.
func (m Mark) Typed() string {
	if version, isUpgrade := strings.CutPrefix(m.Command, "upgrade "); isUpgrade {
		return "`kubectl okenode upgrade --kubernetes-version " + version + "`"
	}
	return "`kubectl okenode " + m.Command + "`"
}

// Verb is the first word of the command.
func (m Mark) Verb() string {
	verb, _, _ := strings.Cut(m.Command, " ")
	return verb
}
