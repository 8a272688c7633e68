package bundle

import (
	"context"
	"errors"
	"strings"

	"okenode/agent/report"
	"okenode/probes/host"
)

// journals hold only what okenode, systemd and the kernel have written. Other programs log what their users
// give them, such as a pod's command or a prolog's output, and no verdict needs that.
var journals = []struct{ name, selection string }{
	{"okenode", "--lines=5000 --unit=okenode.service --unit=okenode-gate.service"},
	{"systemd", "--lines=2000 _PID=1 UNIT=oke.service UNIT=kubelet.service UNIT=crio.service UNIT=slurmd.service " +
		"UNIT=nvidia-fabricmanager.service UNIT=nvidia-persistenced.service"},
	{"kernel", "--lines=5000 --dmesg --identifier=kernel"},
	{"kernel-previous-boot", "--lines=2000 --dmesg --identifier=kernel --boot=-1"},
}

func (t *taker) keepJournal(ctx context.Context) {
	for _, j := range journals {
		const command = "journalctl --no-pager --quiet --utc --output=short-iso-precise "
		out, err := t.machine.Run(ctx, strings.Fields(command+j.selection)...)
		if out != "" {
			t.keep("journal/"+j.name+".log", out)
		}
		_, refused := errors.AsType[*host.ExitError](err)
		noEarlierBoot := refused && strings.Contains(j.selection, "--boot")
		if err != nil && !noEarlierBoot {
			t.gap("the journal is not all there: %v", err)
		}
	}
}

// keepDaemon takes what the daemon has stored, whether or not it still runs.
func (t *taker) keepDaemon(ctx context.Context) {
	h := t.recorder
	// Reading a file records it, as far as trim allows.
	for _, name := range append(h.Glob(host.StateDir+"/*.json*"), h.Glob(host.RunDir+"/*.json")...) {
		if _, err := h.Read(name); err != nil {
			t.gap("a stored file is left out: %v", err)
		}
	}
	if last := report.StatusFile.LoadOrZero(h); last.Version != 0 { // a damaged one is there as a file
		text := last.Tables(false)
		if daemon, _ := h.Unit(ctx, "okenode.service"); daemon.State != "active" {
			text = "The daemon was not seen to run. This is the last report that it left.\n" + text
		}
		t.locked(func() { t.reports["status"] = text })
	}
}
