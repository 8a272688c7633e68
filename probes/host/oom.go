package host

import (
	"os"
	"os/exec"
	"sync"
)

const (
	oomScorePath = "/proc/self/oom_score_adj"
	// kubeletOOMScore is what kubelet gives itself: the OOM killer takes any pod first.
	kubeletOOMScore = "-999"
)

// oomScore guards the process's score. path is set once the process has kubelet's.
var oomScore struct {
	sync.Mutex
	path string
}

// ResistOOMKiller gives this process kubelet's OOM score. Its children keep the ordinary one.
func (h *Host) ResistOOMKiller() error {
	oomScore.Lock()
	defer oomScore.Unlock()
	err := os.WriteFile(h.Path(oomScorePath), []byte(kubeletOOMScore), 0o644)
	if err == nil {
		oomScore.path = h.Path(oomScorePath)
	}
	return err
}

// withOrdinaryOOMScore is for starting a child. A child that runs away, such as a site's check,
// must be killed before any pod.
// A child inherits the score, and could start children of its own before we changed its score afterwards.
func withOrdinaryOOMScore(start func() error) error {
	oomScore.Lock()
	defer oomScore.Unlock()
	if oomScore.path != "" { // neither write can fail where the first has worked
		_ = os.WriteFile(oomScore.path, []byte("0"), 0o644)
		defer func() { _ = os.WriteFile(oomScore.path, []byte(kubeletOOMScore), 0o644) }()
	}
	return start()
}

// Start starts a child that neither Run nor Child suits, with the ordinary OOM score too.
func Start(cmd *exec.Cmd) error { return withOrdinaryOOMScore(cmd.Start) }
