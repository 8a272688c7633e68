package gpu

import (
	"time"

	"okenode/probes/host"
	"okenode/probes/result"
)

// PausePath holds the Pause, which a reboot therefore ends.
const PausePath = host.RunDir + "/pause.json"

// Pause keeps okenode away from the GPUs, for a reset or a change of driver.
type Pause struct {
	host.Versioned
	// Uptime is when it ends, which setting the clock does not move. Until is the same for people.
	Uptime time.Duration `json:"uptime"`
	Until  time.Time     `json:"until"`
	By     string        `json:"by"`
}

// Paused returns the finding of a pause that has not ended, as an error.
func Paused(h *host.Host) error {
	pause, _ := host.Load[Pause](h, PausePath) // a damaged file pauses nothing
	if pause.Uptime == 0 || h.Uptime() >= pause.Uptime {
		return nil
	}
	return result.Unknown.Because("Paused", "%s has paused GPU probing until %s", result.Plain(pause.By, 40), pause.Until.Format(time.RFC3339)).
		Fix("It ends by itself, or with `okenode pause --end`.").Err()
}
