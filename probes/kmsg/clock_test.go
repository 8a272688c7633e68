package kmsg

import (
	"testing"
	"testing/synctest"
	"time"

	"okenode/probes/result"
)

func TestClockJumpEndsNoFaultAndNoWarning(t *testing.T) {
	// A bubble's clock starts in 2000, and the machine's uptime stands still while it sleeps.
	var m *machine
	outer, stands := t, func() {
		m.want("gpu.xid", onGPU(result.Failed, 79, result.Reboot))
		m.want("host.log", result.Warning.Because(result.Reason{Code: "TaskHung"}, ""))
	}
	synctest.Test(t, func(*testing.T) {
		m = newMachine(outer, Settings{})
		m.logs(xidText(79), "INFO: task a:1 blocked for more than 120 seconds.")
		stands()
		time.Sleep(400 * day)
		m.wrap()
		stands()
	})
	synctest.Test(t, func(*testing.T) { // 400 days back
		m.restart()
		stands()
	})
}
