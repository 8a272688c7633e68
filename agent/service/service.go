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

// Left reports whether the machine has left its cluster, or has begun to, with a finding that says so.
func Left(h *host.Host) (result.Finding, bool) {
	departure := LeftFile.LoadOrZero(h)
	finding := result.Failed.Because(ReasonLeft, "the daemon stays off, as %s ran `okenode leave` at %s",
		departure.By, departure.At.Local().Format(time.DateTime))
	return finding, h.Exists(LeftFile.Path)
}

// Installed returns the daemon's unit, or an error if there is none to start.
func Installed(ctx context.Context, h *host.Host) (host.Unit, error) {
	unit, err := h.Unit(ctx, Unit)
	if err == nil && !unit.Loaded {
		err = fmt.Errorf("%s is not installed, or is masked; install okenode's .deb or .rpm first", Unit)
	}
	return unit, err
}

// Start restarts the daemon with the config as it is now, and enables it for every boot.
func Start(ctx context.Context, m *step.Machine) error {
	unit, err := Installed(ctx, m.Host)
	if err != nil {
		return err
	}
	if m.Exists(LeftFile.Path) {
		if err := m.ForgetUndone(); err != nil {
			return err
		}
	}
	if !unit.Enabled {
		if err := m.Enable(ctx, Unit); err != nil {
			return err
		}
	}
	if err := m.Remove(LeftFile.Path); err != nil {
		return err
	}
	return m.Control(ctx, step.Restart, Unit)
}
