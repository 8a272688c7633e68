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

const (
	// watchdogLimit leaves time to report a hang on the Node within a minute.
	watchdogLimit = 40 * time.Second

	// From its crashLoop-th death within crashWindow, the daemon is not believed until it has run for crashLoopOver.
	crashLoop     = 3
	crashWindow   = 10 * time.Minute
	crashLoopOver = time.Minute
)

// feedWatchdog stops feeding if the loop is stuck, since the report would then be out of date.
func feedWatchdog(ctx context.Context, in inbox) {
	limit, _ := daemon.SdWatchdogEnabled(false)
	if limit <= 0 {
		return
	}
	if limit > watchdogLimit { // systemd keeps a unit's earlier settings until it is reloaded
		limit = watchdogLimit
		_, _ = daemon.SdNotify(false, fmt.Sprint("WATCHDOG_USEC=", limit.Microseconds()))
	}
	for host.Sleep(ctx, limit/4) && send(ctx, in.pings, struct{}{}) {
		_, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog)
	}
}

var startsFile = state.Of[starts](state.DaemonStarts)

type starts struct {
	host.Versioned
	// Uptimes count from boot, so setting the clock changes nothing.
	Uptimes []time.Duration `json:"uptimes"`
}

// recordStart returns how often the daemon has died lately: an orderly end clears the list.
func (d *Daemon) recordStart() (crashes int) {
	h := d.Machine.Host
	now := h.Uptime()
	isOld := func(at time.Duration) bool { return now-at > crashWindow }
	recent := slices.DeleteFunc(startsFile.LoadOrZero(h).Uptimes, isOld)
	if err := startsFile.Save(d.Machine, starts{Uptimes: append(recent, now)}); err != nil {
		d.Log.Warn("a crash loop of the daemon may go unnoticed: " + err.Error())
	}
	return len(recent)
}

func (d *Daemon) forgetStarts() {
	_ = d.Machine.Remove(startsFile.Path) // at worst the next daemon counts one death too many
}

func crashLooping(crashes int) result.Result {
	finding := result.Unknown.Because(ReasonDaemonCrashLoop,
		"the daemon has died %d times within ten minutes, so its verdicts do not last", crashes)
	return result.Result{Name: report.DaemonCheck, Finding: finding}
}

// outlastCrashLoop clears the finding once the daemon has stayed up.
func outlastCrashLoop(ctx context.Context, in inbox, crashes int) {
	if crashes >= crashLoop && host.Sleep(ctx, crashLoopOver) {
		stayedUp := result.OK.Say("the daemon has stayed up")
		send(ctx, in.ownChecks, result.Result{Name: report.DaemonCheck, Finding: stayedUp})
	}
}
