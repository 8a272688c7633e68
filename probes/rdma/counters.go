package rdma

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"okenode/probes/check"
	"okenode/probes/result"
	"okenode/probes/trend"
)

// flapLimit drops within flapWindow make a port unfit, until trend.Memory has passed.
const (
	flapLimit  = 3
	flapWindow = 10 * time.Minute
)

// The error counters are few and seldom read, since each read is a command to the firmware.
const errorsInterval = 5 * time.Minute

// errorLimits are how far each may rise in ten minutes. They only warn, since a peer's crash raises some on a healthy port.
var errorLimits = []struct {
	file  string
	limit uint64
}{
	{"counters/local_link_integrity_errors", 0},
	{"counters/excessive_buffer_overrun_errors", 0},
	{"counters/symbol_error", 20},
	{"counters/link_error_recovery", 50},
	{"counters/port_rcv_errors", 6000},
	{"hw_counters/local_ack_timeout_err", 600},
}

type counts struct {
	// downs is a total. flaps is the most drops in any flapWindow after the boot window.
	downs *uint64
	flaps uint64
	errorCounts
}

type errorCounts struct {
	errors    uint64
	hasErrors bool
	// rising are the counters that passed their limit.
	rising []string
}

func (p *Probe) count(port port, past *history, now time.Duration) (c counts) {
	// A counter catches a drop between two looks. What rises in the boot window only moves the baseline.
	see := func(counter *trend.Counter, value uint64) {
		if now < p.Settings.BootWindow {
			counter.Last = nil
		}
		counter.See(value, now)
	}
	read := func(file string) (uint64, bool) {
		if slices.Contains(past.refused, file) {
			return 0, false
		}
		text, err := p.Host.Read(file)
		if errors.Is(err, syscall.EINVAL) {
			past.refused = append(past.refused, file)
		}
		n, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
		return n, err == nil
	}
	downs := "/sys/class/net/" + port.netdev + "/carrier_down_count"
	if port.infiniBand {
		downs = port.dir() + "counters/link_downed"
	}
	if n, ok := read(downs); ok {
		see(&past.Downs, n)
		c.downs, c.flaps = &n, past.Downs.Peak(flapWindow)
	}
	if now < past.errorsDue {
		c.errorCounts = past.errorCounts
		return c
	}
	if past.Errors == nil {
		past.Errors = map[string]*trend.Counter{}
	}
	for _, e := range errorLimits {
		n, ok := read(port.dir() + e.file)
		if !ok {
			continue
		}
		_, name, _ := strings.Cut(e.file, "/")
		counter := cmp.Or(past.Errors[name], &trend.Counter{})
		past.Errors[name], c.errors, c.hasErrors = counter, c.errors+n, true
		if see(counter, n); counter.Peak(10*time.Minute) > e.limit {
			c.rising = append(c.rising, name)
		}
	}
	past.errorCounts, past.errorsDue = c.errorCounts, now+errorsInterval
	return c
}

// FlapsCheck declares rdma.flaps.
var FlapsCheck = check.Check[*Facts]{
	Name:    "rdma.flaps",
	Summary: "No fabric port has dropped in the last hour, apart from the boot window.",
	Reasons: []result.Reason{ReasonPortFlapping, ReasonPortDropped, ReasonOneLook},
	Judge:   Flaps,
}

// Flaps is the rdma.flaps check: no port has dropped since the boot window.
func Flaps(f *Facts) result.Finding {
	return f.each("no port has dropped in the last hour", func(p port) result.Finding {
		switch {
		case p.downs == nil:
			return unread("count of drops")
		case p.flaps >= flapLimit:
			return result.Failed.Because(ReasonPortFlapping, "dropped %d times or more within ten minutes", flapLimit).Needs(result.Service).
				Fix("Ask Oracle to look at the cable and the transceiver. It clears after a quiet hour.")
		case p.flaps > 0:
			return result.Warning.Because(ReasonPortDropped, "dropped within the last hour").Fix("Nothing to do unless it returns.")
		case f.blind:
			return oneLook
		}
		return passes
	})
}

// ErrorsCheck declares rdma.errors.
var ErrorsCheck = check.Check[*Facts]{
	Name:      "rdma.errors",
	Summary:   "No error counter of a fabric port rises fast.",
	Reasons:   []result.Reason{ReasonPortErrors, ReasonOneLook},
	OnlyWarns: true,
	Judge:     Errors,
}

// Errors is the rdma.errors check: no error counter rises fast.
func Errors(f *Facts) result.Finding {
	return f.each("no error counter rises fast", func(p port) result.Finding {
		if !p.hasErrors {
			return result.Skipped.Because(result.ReasonNotSupported, "the ports have no error counters")
		} else if len(p.rising) > 0 {
			return result.Warning.Because(ReasonPortErrors, "has a rising %s", strings.Join(p.rising, " and ")).Fix("See `mlxlink`. If only this port has it, ask Oracle to look at the cable.")
		} else if f.blind {
			return oneLook
		}
		return passes
	})
}
