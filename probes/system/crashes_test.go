package system

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"okenode/probes/host"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

var (
	runs      = result.OK.Say("runs")
	restarted = result.Waiting.Because(result.Reason{Code: "ServiceRestarted"}, "has died")
	looping   = result.Failed.Because(result.Reason{Code: "CrashLoop"}, "keeps dying")
)

// sighting is a service that answers, when systemd has restarted it so often and it has been up so long.
type sighting struct {
	at       time.Duration
	restarts uint32
	up       time.Duration
	want     result.Finding
}

func (s sighting) check(t *testing.T, r *Runtime) {
	t.Helper()
	r.Host.System = systemd{unit: host.Unit{State: "active", Restarts: s.restarts, ActiveSince: time.Now().Add(-s.up)}}
	probetest.Write(t, r.Host, files{"/proc/uptime": fmt.Sprintf("%.2f 0\n", s.at.Seconds())})
	facts := r.Look(t.Context())
	probetest.Want(t, Kubelet(facts), s.want)
	probetest.Want(t, CRIO(facts), s.want)
}

func TestAServiceThatKeepsDyingFailsThoughItAnswersInBetween(t *testing.T) {
	const second, minute = time.Second, time.Minute
	for name, sightings := range map[string][]sighting{
		"a crash loop, which ends by itself": {
			{day, 0, day, runs}, {day + minute, 1, second, restarted}, {day + 2*minute, 1, minute, runs}, {day + 3*minute, 2, second, restarted},
			{day + 4*minute, 3, second, looping}, {day + 8*minute, 3, 4 * minute, looping}, {day + 10*minute, 3, 6 * minute, runs},
		},
		"a person's restart ends it": {{day, 0, day, runs}, {day + minute, 5, second, looping}, {day + 2*minute, 0, second, runs}},
		"a death a day":              {{day, 0, day, runs}, {2 * day, 1, minute, runs}, {3 * day, 2, minute, runs}, {4 * day, 3, minute, runs}},
		"deaths before it was up":    {{minute, 9, second, restarted}, {2 * minute, 9, minute, runs}},
	} {
		t.Run(name, func(t *testing.T) {
			r := &Runtime{Host: node(t, well, well, host.Unit{})}
			for _, s := range sightings {
				s.check(t, r)
			}
		})
	}
}

func TestASingleLookGoesBySystemdsCountOfRestarts(t *testing.T) {
	for _, s := range []sighting{{day, 7, time.Second, looping}, {day, 1, time.Second, restarted}, {day, 7, time.Hour, runs}} {
		s.check(t, &Runtime{Host: node(t, well, well, host.Unit{}), Once: true})
	}
}

func TestTheEndOfAServiceIsSeenAtOnce(t *testing.T) {
	h := probetest.Host(t, files{unitStates + "/invocation:sshd.service": ""})
	ctx, seen := context.WithCancel(t.Context())
	defer seen()
	go func() { _ = Watch(ctx, h, seen) }() // it ends with ctx
	link := h.Path(unitStates + "/invocation:kubelet.service")
	for tries := 0; host.Sleep(ctx, 10*time.Millisecond); tries++ {
		probetest.Must(t, os.Symlink("id", link))
		probetest.Must(t, os.Remove(link))
		if tries == 6000 {
			t.Fatal("the watch has not seen it")
		}
	}
}
