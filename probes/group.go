package probes

import (
	"cmp"
	"context"
	"slices"
	"time"

	"okenode/probes/result"
)

const (
	// deadline is far above what reading sysfs takes. Dead firmware can block such a read for good.
	deadline = 30 * time.Second
	interval = time.Minute
)

var firstRun = result.Waiting.Because(ReasonFirstRun, "its first run has not ended")

// Outcome is what one look gives.
type Outcome struct {
	// Group names the look, and so whose Devices and Readings these replace.
	Group    string
	Results  []result.Result
	Devices  []result.Device
	Readings []result.Reading
	Notices  []result.Notice
	// Labels are what the Node should say of the hardware, or nil if this look cannot tell.
	Labels map[string]string
}

// checks judge the same facts, each in a pure function.
type checks[F any] []struct {
	name  string
	judge func(F) result.Finding
}

// plan says when a group looks.
type plan struct {
	subject string
	// apart is for a check that keeps to its own interval, and that the daemon's start does not wait for.
	apart bool
	// every is the timer, takes is how long a look may need beyond the deadline, and gap is the least time between two.
	every, takes, gap time.Duration
}

// group is the checks that share one look.
type group struct {
	plan
	look func(context.Context) Outcome
	due  chan struct{}
	// lead is the check that tells of a hung look: the first that health.checks does not silence.
	lead int
	// outstanding is where a look that has not ended will answer, and began is when it did.
	outstanding chan Outcome
	began       time.Time

	// The Suite's lock guards these.
	last    Outcome
	started time.Time
}

// add enters a group. extras, if set, takes what else the facts hold.
func add[F any](s *Suite, p plan, look func(context.Context) F, list checks[F], extras func(F, *Outcome)) {
	g := &group{plan: p, due: make(chan struct{}, 1), last: Outcome{Group: p.subject}}
	g.every = cmp.Or(p.every, interval)
	for _, c := range list {
		res := result.Result{Name: c.name, Finding: result.Unseen}
		if p.apart { // it may take minutes, which the daemon's start should not
			g.last.Group, res.Subject, res.Finding = c.name, p.subject, firstRun
		}
		g.last.Results = append(g.last.Results, s.moderate(res))
	}
	for _, silent := range [][]string{{"off"}, {"off", "warn"}} {
		if i := slices.IndexFunc(g.last.Results, func(r result.Result) bool { return !slices.Contains(silent, s.modes[r.Name]) }); i >= 0 {
			g.lead = i
		}
	}
	blank, wanted := g.last, slices.ContainsFunc(g.last.Results, func(r result.Result) bool { return s.modes[r.Name] != "off" })
	g.look = func(ctx context.Context) Outcome {
		o := Outcome{Group: blank.Group, Results: slices.Clone(blank.Results)}
		if !wanted {
			return o
		}
		facts := look(ctx)
		for i, c := range list {
			o.Results[i].Finding = c.judge(facts).Redacted()
		}
		if extras != nil {
			extras(facts, &o)
		}
		return o
	}
	s.groups = append(s.groups, g)
}

// addOne enters a check that shares its look with no other.
func addOne(s *Suite, p plan, name string, check func(context.Context) result.Finding) {
	add(s, p, check, checks[result.Finding]{{name, func(f result.Finding) result.Finding { return f }}}, nil)
}

// run looks once. A look that hangs makes its checks unknown, and is not started again until it ends.
func (g *group) run(ctx context.Context, last Outcome) Outcome {
	if len(g.outstanding) > 0 || g.outstanding == nil { // an answer that came late is out of date
		answer := make(chan Outcome, 1)
		g.outstanding, g.began = answer, time.Now()
		go func() { answer <- g.look(ctx) }()
	}
	select {
	case o := <-g.outstanding:
		g.outstanding = nil
		return o
	case <-time.After(deadline + g.takes):
	case <-ctx.Done():
	}
	o := Outcome{Group: last.Group, Results: slices.Clone(last.Results), Devices: last.Devices}
	for i := range o.Results {
		if res := &o.Results[i]; i == g.lead && !res.State.Bad() {
			res.Finding = result.Unknown.Because(result.ReasonCheckTimeout, "no answer within %v; a device or its driver may be hung", deadline+g.takes).Fix("Look at the kernel log.")
		} else if !res.State.Bad() { // a fault that was seen stands until a look shows otherwise
			res.Finding = result.NotChecked(o.Results[g.lead].Name)
		}
	}
	return o
}

func (g *group) wake() {
	select {
	case g.due <- struct{}{}:
	default:
	}
}
