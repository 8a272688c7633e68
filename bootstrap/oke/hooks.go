package oke

import (
	"context"
	"fmt"
	"path"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

var hooksFile = state.Of[hookProgress](state.Hooks)

// Hooks is the hooks part of the config.
type Hooks struct {
	BeforeJoin []Hook `yaml:"beforeJoin,omitempty"`
	AfterJoin  []Hook `yaml:"afterJoin,omitempty"`
}

// Hook is a site's own program. It runs at least once: a crash in the middle runs it again.
type Hook struct {
	Command []string      `yaml:"command"`
	Timeout time.Duration `yaml:"timeout,omitempty" default:"5m"`
}

// hookProgress counts the hooks that have run, which cannot be read from the machine. Its file exists only
// while a join is in progress, and without it no hook runs on a joined node.
type hookProgress struct {
	host.Versioned
	Before int `json:"before"`
	After  int `json:"after"`
}

// stored reports whether the progress was loaded from a file.
func (p hookProgress) stored() bool { return p.Version != 0 }

// planHooks adds the hooks that have not run. done points to their counter in progress.
func planHooks(plan *step.Plan, key string, hooks []Hook, progress *hookProgress, done *int) {
	for i := max(*done, 0); i < len(hooks); i++ {
		// Only the program is named: its arguments may hold secrets.
		name := fmt.Sprintf("hooks.%s[%d] (%s)", key, i, path.Base(hooks[i].Command[0]))
		plan.Add(result.Safe, "run "+name, func(ctx context.Context, m *step.Machine) error {
			_, err := runPrivately(ctx, m, step.Job{Step: "join", Argv: hooks[i].Command, Timeout: hooks[i].Timeout})
			if err != nil {
				return result.Blocked.Because(ReasonHookFailed, "%s failed: %v", name, err).Err()
			}
			*done = i + 1
			return hooksFile.Save(m, *progress)
		})
	}
}
