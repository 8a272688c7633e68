package bundle

import (
	"context"
	"errors"
	"path"
	"strings"

	"okenode/agent/report"
	"okenode/bootstrap/oke"
	"okenode/probes/host"
)

// maxJobLog is how much of the end of a step's output is kept.
const maxJobLog = 1 << 20

// journals have a limit each, so that kubelet's chatter does not push out the rest.
var journals = []struct{ name, selection string }{
	{"okenode", "--lines=5000 --unit=okenode*"},
	{"node", "--lines=3000 --unit=oke.service --unit=kubelet.service --unit=crio.service"},
	{"hardware", "--lines=2000 --unit=nvidia-* --unit=wpa_supplicant* --unit=*.mount --unit=slurmd.service"},
	{"kernel", "--lines=5000 --dmesg"},
	{"kernel-previous-boot", "--lines=2000 --dmesg --boot=-1"},
}

func (t *taker) keepJournal(ctx context.Context) {
	for _, j := range journals {
		out, err := t.machine.Run(ctx, strings.Fields("journalctl --no-pager --quiet --utc --output=short-iso-precise "+j.selection)...)
		if out != "" {
			t.keep("journal/"+j.name+".log", out)
		}
		if _, refused := errors.AsType[*host.ExitError](err); err != nil && (!refused || !strings.Contains(j.selection, "--boot")) { // there may be no earlier boot
			t.gap("the journal is not all there: %v", err)
		}
	}
}

// keepDaemon takes what the daemon has stored, whether or not it still runs.
func (t *taker) keepDaemon(ctx context.Context) {
	h := t.recorder
	for _, name := range append(h.Glob(host.StateDir+"/*.json*"), h.Glob(host.RunDir+"/*.json*")...) {
		if _, err := h.Read(name); err != nil {
			t.gap("a stored file is left out: %v", err)
		}
	}
	cfg, err := t.config()
	private := err != nil || len(cfg.Hooks.BeforeJoin)+len(cfg.Hooks.AfterJoin) > 0 || t.machine.Exists(oke.PrivateLogMark)
	for _, name := range h.Glob(host.RunDir + "/*.log") {
		if path.Base(name) == "join.log" && private {
			t.gap("%s is left out, as a hook or a script may have printed a secret there", name)
		} else if data, err := t.machine.Read(name); err != nil {
			t.gap("a step's output is left out: %v", err)
		} else {
			t.keep(name[1:], lastLines(string(data), maxJobLog))
		}
	}
	if last, _ := host.Load[report.Report](h, report.StatusPath); last.Version != 0 { // a damaged one is there as a file
		text := last.Tables(false)
		if daemon, _ := h.Unit(ctx, "okenode.service"); daemon.State != "active" {
			text = "The daemon was not seen to run. This is the last report that it left.\n" + text
		}
		t.locked(func() { t.reports["status"] = text })
	}
}

// lastLines cuts between lines, so that no secret loses what marks it as one.
func lastLines(text string, limit int) string {
	if len(text) > limit {
		_, text, _ = strings.Cut(text[len(text)-limit:], "\n")
	}
	return text
}
