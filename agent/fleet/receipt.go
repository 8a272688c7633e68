package fleet

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// ReceiptKey is the annotation that holds a Node's latest Receipt.
	ReceiptKey = "okenode.io/rebooted"
	// maxLeftOut bounds a receipt. One that is truncated matches no later run, which then asks for --start-over.
	maxLeftOut = 1024
)

// Receipt is the evidence that a roll has rebooted a node, and has seen it healthy in the new boot.
type Receipt struct {
	host.Versioned
	// ID and Began are the roll's.
	ID    string    `json:"id"`
	Began time.Time `json:"began"`
	// Boot is the new boot's ID.
	Boot string `json:"boot"`
	// LeftOut names the unfinished nodes that the run excluded.
	LeftOut string `json:"leftOut,omitempty"`
}

// receipt returns the annotation for a node that this mark's roll has rebooted.
func (m Mark) receipt(boot, leftOut string) string {
	leftOut = result.Shorten(leftOut, maxLeftOut)
	receipt := Receipt{Versioned: host.V1, ID: m.ID, Began: m.Began, Boot: boot, LeftOut: leftOut}
	data, _ := json.Marshal(receipt) // it holds nothing that cannot be marshalled
	return string(data)
}

// receiptOf treats a receipt that it cannot read as none.
func receiptOf(node *corev1.Node) (receipt Receipt) {
	if json.Unmarshal([]byte(node.Annotations[ReceiptKey]), &receipt) != nil || receipt.Versioned != host.V1 {
		return Receipt{}
	}
	return receipt
}
