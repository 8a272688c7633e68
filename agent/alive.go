package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"okenode/agent/report"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

var startsFile = state.Of[starts](state.DaemonStarts)

const (
	// watchdogLimit leaves time to tell the Node of a hang within a minute.
	watchdogLimit = 40 * time.Second

	// From its crashLoop-th death within crashWindow, the daemon is not believed until it has run for crashLoopOver.
	crashLoop     = 3
	crashWindow   = 10 * time.Minute
	crashLoopOver = time.Minute
)

// feedWatchdog stops feeding if the report is stuck, which would make it a lie.
func (d *Daemon) feedWatchdog(ctx context.Context) {
	limit, _ := daemon.SdWatchdogEnabled(false)
	if limit > watchdogLimit { // systemd keeps a unit's earlier settings until it is reloaded
		limit = watchdogLimit
		_, _ = daemon.SdNotify(false, fmt.Sprint("WATCHDOG_USEC=", limit.Microseconds()))
	}
	for limit > 0 && host.Sleep(ctx, limit/4) {
		d.board.snapshot()
		_, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog)
	}
}

type starts struct {
	host.Versioned
	// Uptimes count from boot, so setting the clock changes nothing.
	Uptimes []time.Duration `json:"uptimes"`
}

// noteStart returns how often the daemon has died lately: each start that is still listed has ended so.
func (d *Daemon) noteStart() (crashes int) {
	h := d.Machine.Host
	earlier := startsFile.LoadOrZero(h) // a damaged file counts none
	now := h.Uptime()
	recent := slices.DeleteFunc(earlier.Uptimes, func(at time.Duration) bool { return now-at > crashWindow })
	if err := startsFile.Save(d.Machine, starts{host.V1, append(recent, now)}); err != nil {
		d.Log.Warn("a crash loop of the daemon may go unnoticed: " + err.Error())
	}
	return len(recent)
}

func (d *Daemon) noteOrderlyEnd(ctx context.Context) {
	if ctx.Err() != nil { // a panic comes here too
		_ = d.Machine.Remove(startsFile.Path) // at worst the next daemon counts one death too many
	}
}

func crashLooping(crashes int) result.Result {
	finding := result.Unknown.Because(ReasonDaemonCrashLoop, "the daemon has died %d times within ten minutes, so its verdicts do not last", crashes).
		Fix("See `journalctl -u okenode` for what ends it. This clears once it has run for a minute.")
	return result.Result{Name: report.DaemonCheck, Finding: finding}
}

func (d *Daemon) outlastCrashLoop(ctx context.Context) {
	if host.Sleep(ctx, crashLoopOver) {
		d.board.setCheck(result.Result{Name: report.DaemonCheck, Finding: result.OK.Say("the daemon has stayed up")})
	}
}
