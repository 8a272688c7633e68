package oke

import (
	"context"
	"errors"

	"okenode/bootstrap/step"
	"okenode/probes/host"
)

// PrivateLogMark keeps the join's log out of bundles for the rest of the boot.
const PrivateLogMark = host.RunDir + "/join.private"

// runPrivately is for a hook or a script, which may print a secret. Its output reaches no report, console or bundle.
func runPrivately(ctx context.Context, m *step.Machine, job step.Job) (string, error) {
	if err := m.Write(step.File{Path: PrivateLogMark, Content: "join.log may hold a secret.\n"}); err != nil {
		return "", err
	}
	out, err := m.RunJob(ctx, job)
	if exit, ok := errors.AsType[*host.ExitError](err); ok {
		exit.Output = ""
	}
	return out, err
}
