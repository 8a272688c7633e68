package oke

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

// The runtime step starts CRI-O before the join, so that it starts only once. Oracle's bootstrap is closed source
// and leaves a running CRI-O alone, so this file makes sure that CRI-O misses nothing that the bootstrap writes.

// crioKeptFile exists from before a bootstrap beside a running CRI-O until its files have been checked.
var crioKeptFile = state.Of[state.Marker](state.CRIOKept)

// crioSettings are the files and directories that CRI-O and its unit read as they start.
var crioSettings = []string{"/etc/crio", "/etc/containers", "/etc/default/crio", "/etc/sysconfig/crio"}

// crioUnitDropIns may change how systemd starts CRI-O.
const crioUnitDropIns = step.UnitDir + "/" + CRIO + ".d"

// emptyVariable is an Environment= value such as the bootstrap writes for a flag that it was not given.
var emptyVariable = regexp.MustCompile(`^(\w+=|"\w+="|\w+="")$`)

// KeepsCRIO reports whether CRI-O may run before the join and through it. It may not if a flag, a hook or one of
// Oracle's scripts is still to change how it starts.
func (s *Step) KeepsCRIO(h *host.Host) bool {
	changesCRIO := s.Settings.CrioExtraArgs != "" || len(s.Hooks.BeforeJoin) > 0
	if !s.EarlyCRIO || changesCRIO || h.Exists(cluster.KubeletConfig) {
		return false
	}
	joined, err := s.Kubelet.Joined()
	mayBeNode := joined || err != nil
	return !mayBeNode && s.chooseProgram(h) == okeBootstrap
}

// hasCurrentSettings reports whether CRI-O runs, and none of its files has been written since it started.
func hasCurrentSettings(h *host.Host, crio host.Unit) bool {
	isNewer := func(path string) bool {
		written, _ := h.Modified(path)
		return written.After(crio.ActiveSince)
	}
	hasNewer := func(root string) bool { return slices.ContainsFunc(h.RegularFilesUnder(root), isNewer) }
	isNewDropIn := func(path string) bool { return isNewer(path) && changesTheStart(h.Text(path)) }
	return crio.State == "active" && !slices.ContainsFunc(crioSettings, hasNewer) &&
		!slices.ContainsFunc(h.RegularFilesUnder(crioUnitDropIns), isNewDropIn)
}

// changesTheStart reports whether a unit's drop-in gives its program anything new. One that cannot be parsed may.
func changesTheStart(dropIn string) bool {
	options, err := unit.DeserializeOptions(strings.NewReader(dropIn))
	return err != nil || slices.ContainsFunc(options, func(o *unit.UnitOption) bool {
		setsNothing := o.Name == "Environment" && emptyVariable.MatchString(o.Value)
		return o.Section == "Service" && !setsNothing
	})
}

// planCRIOCheck finishes the check of a daemon that ended during the bootstrap.
func (s *Step) planCRIOCheck(ctx context.Context, h *host.Host, plan *step.Plan) error {
	if !h.Exists(crioKeptFile.Path) {
		return nil
	}
	crio, err := h.Unit(ctx, CRIO)
	if isOutdated(h, crio) {
		plan.Add(result.Disruptive, "restart CRI-O, whose settings the bootstrap has changed", s.checkCRIO)
	} else {
		plan.Add(result.Safe, "note that CRI-O has the bootstrap's settings", step.Removing(crioKeptFile.Path))
	}
	return err
}

func isOutdated(h *host.Host, crio host.Unit) bool {
	return crio.State == "active" && !hasCurrentSettings(h, crio)
}

// checkCRIO restarts a CRI-O that has run through the bootstrap, if that has changed its files.
func (s *Step) checkCRIO(ctx context.Context, m *step.Machine) error {
	if !m.Exists(crioKeptFile.Path) {
		return nil
	}
	crio, err := m.Unit(ctx, CRIO)
	if err != nil {
		return err
	}
	if isOutdated(m.Host, crio) {
		if err := s.restartCRIO(ctx, m); err != nil {
			return err
		}
	}
	return m.Remove(crioKeptFile.Path)
}

func (s *Step) restartCRIO(ctx context.Context, m *step.Machine) error {
	if s.CheckRestart != nil {
		if err := s.CheckRestart(ctx, m.Host); err != nil {
			return err
		}
	}
	m.Progress("restart CRI-O, whose settings the bootstrap has changed")
	return m.Control(ctx, step.Restart, CRIO)
}
