package crio

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/crioconf"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// candidateDir holds a copy of the drop-ins as they would be.
	candidateDir = host.RunDir + "/crio.conf.d"
	trialTimeout = 2 * time.Minute
)

// guarded wraps the write of our drop-in: CRI-O validates it first, and it stays only if CRI-O
// comes up with it. A CRI-O that is not meant to run yet is tried as a job, on the copy.
func (s Step) guarded(write step.Change, files []crioconf.File, crio host.Unit) step.Change {
	inService := crio.Live() || crio.State == "failed"
	change := write
	// A CRI-O that cannot start serves nobody, and no drain could end without it.
	if !cannotStart(crio) {
		change.Risk = result.Disruptive
	}
	change.Apply = func(ctx context.Context, m *step.Machine) error {
		if err := stage(m, files); err != nil {
			return err
		}
		if !inService { // A start validates too, so that is asked for only to tell why it failed.
			trial := step.Job{Step: "runtime", Argv: s.onCandidate("--listen", host.RunDir+"/crio.sock"), Timeout: trialTimeout, Trial: true}
			if _, err := m.RunJob(ctx, trial); err != nil {
				return cmp.Or(s.validate(ctx, m), s.refused(err, ReasonRuntimeDidNotStart, "CRI-O does not start with our drop-in, which was not written"))
			}
			return write.Apply(ctx, m)
		}
		if err := s.validate(ctx, m); err != nil {
			return err
		}
		before, _ := m.Read(dropInPath)
		if err := write.Apply(ctx, m); err != nil {
			return err
		}
		// Half a rollback is worse than a slow stop of the daemon.
		ctx = context.WithoutCancel(ctx)
		err := m.Control(ctx, step.Restart, unit)
		if err == nil {
			return nil
		}
		outcome := "it was rolled back and CRI-O runs as before"
		if undo := errors.Join(m.Write(step.File{Path: dropInPath, Content: string(before)}), m.Control(ctx, step.Restart, unit)); undo != nil {
			outcome = "it was rolled back, and CRI-O does not start without it either"
		}
		return result.Blocked.Because(ReasonRuntimeDidNotStart, "CRI-O does not start with our drop-in; %s: %v", outcome, err).Fix(remedy).Err()
	}
	return change
}

// cannotStart reports whether CRI-O has given up, or is between two tries.
func cannotStart(crio host.Unit) bool { return crio.State == "failed" || crio.State == "activating" }

// onCandidate returns the command that runs CRI-O on the staged copy of its drop-ins.
func (s Step) onCandidate(args ...string) []string {
	return slices.Concat([]string{"crio", "--config-dir", candidateDir}, strings.Fields(s.ExtraArgs), args)
}

// validate has CRI-O check the staged copy, without starting.
func (s Step) validate(ctx context.Context, m *step.Machine) error {
	_, err := m.Run(ctx, s.onCandidate("config")...)
	return s.refused(err, crioconf.ReasonRuntimeConfigInvalid, "CRI-O refuses its configuration with our drop-in, which was not written")
}

const remedy = "Mend what CRI-O names (`okenode plan` shows the drop-in), or set runtime.nvidia to off; then `systemctl restart okenode`."

// refused is for CRI-O's own no. Any other error is tried again.
func (s Step) refused(err error, reason result.Reason, what string) error {
	if _, ran := errors.AsType[*host.ExitError](err); !ran {
		return err
	}
	return result.Blocked.Because(reason, "%s: %s", what, result.RedactEchoes(err.Error(), s.ExtraArgs)).Fix(remedy).Err()
}

func stage(m *step.Machine, files []crioconf.File) error {
	if err := os.RemoveAll(m.Path(candidateDir)); err != nil {
		return err
	}
	for _, f := range files {
		if name, ok := strings.CutPrefix(f.Path, crioconf.DropInDir+"/"); ok {
			if err := m.Write(step.File{Path: path.Join(candidateDir, name), Content: f.Text, Secret: true}); err != nil {
				return err
			}
		}
	}
	return nil
}
