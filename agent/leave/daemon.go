package leave

import (
	"context"
	"strings"
	"time"

	"okenode/agent/service"
	"okenode/bootstrap"
	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// planDaemon stops the daemon, and keeps it off.
func (l Leave) planDaemon(ctx context.Context, h *host.Host) (step.Plan, error) {
	plan := step.Plan{Finding: result.OK.Say("the daemon is stopped, and stays off after a reboot")}
	if !hasBegun(h) {
		plan.Add(result.Safe, "write "+service.LeftFile.Path+": the daemon stays off until `okenode join`", l.markLeft)
	}
	daemon, err := h.Unit(ctx, service.Unit)
	if daemon.Live() {
		plan.Unit(step.Stop, service.Unit)
	}
	// A job, such as dpkg or Oracle's bootstrap, outlives the daemon and must not be interrupted.
	for _, name := range bootstrap.Names() {
		job := step.JobUnit(name)
		if isRunning(ctx, h, job) {
			plan.Add(result.Safe, "wait for "+job,
				func(ctx context.Context, _ *step.Machine) error { return awaitEnd(ctx, h, job) })
		}
	}
	textfile := l.Config.Metrics.Textfile
	if strings.HasPrefix(textfile, "/") && h.Exists(textfile) {
		plan.Add(result.Safe, "remove "+textfile+", whose last heartbeat would raise an alert", step.Removing(textfile))
	}
	return plan, err
}

func (l Leave) markLeft(ctx context.Context, m *step.Machine) error {
	if err := l.saveDaemonFaults(ctx, m); err != nil {
		return err
	}
	return service.LeftFile.Save(m, service.Departure{By: l.By, At: time.Now().UTC().Truncate(time.Second)})
}

func isRunning(ctx context.Context, h *host.Host, name string) bool {
	unit, _ := h.Unit(ctx, name) // planDaemon reports a systemd that does not answer
	return unit.Live()
}

func awaitEnd(ctx context.Context, h *host.Host, unit string) error {
	for isRunning(ctx, h, unit) {
		if !host.Sleep(ctx, time.Second) {
			break
		}
	}
	return ctx.Err()
}
