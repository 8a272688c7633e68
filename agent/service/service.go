// Package service starts the daemon and asks things of it, from outside its process.
package service

import (
	"context"
	"fmt"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

// LeftFile keeps the daemon off from `okenode leave` until the next join.
var LeftFile = state.Of[Departure](state.Left)

// Unit is the daemon's systemd unit.
const Unit = "okenode.service"

// Departure records who ran `okenode leave`, and when.
type Departure struct {
	host.Versioned
	By string    `json:"by"`
	At time.Time `json:"at"`
}

// Left says so if the machine has left its cluster, or has begun to.
func Left(h *host.Host) (result.Finding, bool) {
	left := LeftFile.LoadOrZero(h)
	return result.Failed.Because(ReasonLeft, "the daemon stays off, as %s ran `okenode leave` at %s", left.By, left.At.Local().Format(time.DateTime)).
		Fix("If that did not finish, run it again, with --to-slurm if Slurm is to have the machine. `okenode join` makes it a node again."), h.Exists(LeftFile.Path)
}

// Installed returns the daemon's unit, or an error if there is none to start.
func Installed(ctx context.Context, h *host.Host) (host.Unit, error) {
	unit, err := h.Unit(ctx, Unit)
	if err == nil && !unit.Loaded {
		err = fmt.Errorf("%s is not installed, or is masked; install okenode's .deb or .rpm first", Unit)
	}
	return unit, err
}

// Start has the daemon run with the config as it is now, and after every boot.
func Start(ctx context.Context, m *step.Machine) error {
	unit, err := Installed(ctx, m.Host)
	if err == nil && m.Exists(LeftFile.Path) {
		err = m.ForgetUndone()
	}
	if err == nil && !unit.Enabled {
		err = m.Enable(ctx, Unit)
	}
	if err == nil {
		err = m.Remove(LeftFile.Path)
	}
	if err != nil {
		return err
	}
	return m.Control(ctx, step.Restart, Unit)
}
