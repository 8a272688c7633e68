package agent

import (
	"fmt"
	"os"

	"okenode/probes/host"
	"okenode/probes/state"
)

// preserveDamagedFiles returns a message for each stored file that cannot be read. Most readers go on without
// such a file and then replace it, so a hard link keeps it, which takes no room on a disk that may be full.
func preserveDamagedFiles(h *host.Host) (messages []string) {
	for _, file := range state.All() {
		if file.Verify(h) == nil {
			continue
		}
		copyPath := file.Path + ".damaged"
		fate := "it is kept as " + copyPath
		_ = os.Remove(h.Path(copyPath)) // there is seldom one
		if err := os.Link(h.Path(file.Path), h.Path(copyPath)); err != nil {
			fate = "it cannot be kept: " + err.Error()
		}
		messages = append(messages,
			fmt.Sprintf("%s is damaged, or a newer okenode's, so %s; %s", file.Path, file.IfDamaged, fate))
	}
	return messages
}
