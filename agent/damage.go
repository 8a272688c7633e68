package agent

import (
	"fmt"
	"os"

	"go.uber.org/zap"

	"okenode/probes/result"
	"okenode/probes/state"
)

// keepDamaged tells of each stored file that cannot be read, since most readers go on without one and
// then replace it. A second name keeps it, and takes no room on a disk that may be full.
func (b *board) keepDamaged() {
	const reason = "StateDamaged"
	h := b.host
	for _, file := range state.All() {
		name := file.Path
		if file.Verify(h) == nil {
			continue
		}
		kept := name + ".damaged"
		fate := "it is kept as " + kept
		_ = os.Remove(h.Path(kept)) // there is seldom one
		if err := os.Link(h.Path(name), h.Path(kept)); err != nil {
			fate = "it cannot be kept: " + err.Error()
		}
		message := fmt.Sprintf("%s is damaged, or a newer okenode's; a step that cannot do without it says so, and %s", name, fate)
		b.log.Warn(message, zap.String("reason", reason))
		b.event(result.Warning, reason, message)
	}
}
