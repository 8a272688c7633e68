package agent

import (
	"maps"
	"os"
	"slices"
	"time"

	"okenode/agent/holds"
	"okenode/agent/kube"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/bootstrap/mig"
	"okenode/probes"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

const maxTimeline = 20

// daemonState is all that the daemon knows. Only the loop touches it, and its methods do no I/O:
// what is to happen outside is collected in effects.
type daemonState struct {
	report report.Report
	// readings are the metrics' measurements, by group of checks.
	readings map[string][]result.Reading
	gpus     gpuSetup
	// labels describe the hardware. They are nil while the GPU checks cannot tell.
	labels map[string]string
	// gpuSummary is what the GPU checks last said that a step may have to act on.
	gpuSummary string
	aliases    gpu.Aliases

	nodeWasSeen bool
	// otherHolds come from no check or step. The Reporter gathers them.
	otherHolds lifecycle.Holds
	// request is the Node's annotation, or nil until the Node has been seen.
	request *string

	// alarms holds each check's fault or warning until the check is fine again, so that neither a restart nor
	// a spell without a verdict loses when it began, or that its end is worth an event.
	alarms map[string]result.Finding
	// unmended is by check.
	unmended map[string]unmendedFault
	// logged holds, by check or step, what has been logged since it last passed, so that a retry is quiet.
	logged map[string][]string
	// onConsole is set for a check or step whose last line on the serial console is a problem.
	onConsole map[string]bool
	// lastChange holds, by step, the last change that was started.
	lastChange map[string]string

	effects effects
}

// effects is what the news since the last snapshot asks of the world outside the loop.
type effects struct {
	lines  []logLine
	events []result.Notice
	// recheck names the subjects whose checks should run now, and replan asks the same of the steps.
	recheck []string
	replan  bool
	// findPods asks who holds the GPUs.
	findPods bool
	// repeatIntent is for a Reporter that starts anew.
	repeatIntent bool
	// request, nodeLabels and openFaults are nil unless they are new.
	request    *string
	nodeLabels map[string]string
	openFaults *openFaults
}

// initialState takes over what the last daemon has left.
func initialState(h *host.Host) *daemonState {
	earlier := report.StatusFile.LoadOrZero(h)       // from this boot, if there is one
	process, _ := report.ReadProcess(h, os.Getpid()) // without it, `okenode status` goes by the PID alone

	r := report.New(nil, []result.Result{{Name: configCheck, Finding: result.Unseen}})
	r.PID, r.PIDStart, r.BootID = os.Getpid(), process.Start, h.BootID()
	r.HostSerial, r.Hostname = instance.HostSerial(h), h.Text("/proc/sys/kernel/hostname")
	r.Timeline, r.Node, r.Cordon, r.CordonNote = earlier.Timeline, earlier.Node, earlier.Cordon, earlier.CordonNote
	stored, unmended := openFaultsFile.LoadOrZero(h), map[string]unmendedFault{}
	maps.Copy(unmended, stored.Unmended)
	return &daemonState{
		report:     r,
		readings:   map[string][]result.Reading{},
		alarms:     earlierAlarms(stored, earlier),
		unmended:   unmended,
		logged:     map[string][]string{},
		onConsole:  map[string]bool{},
		lastChange: map[string]string{},
	}
}

// takeWork lists every step and check, none of which has run.
func (s *daemonState) takeWork(work newWork) {
	r := &s.report
	r.Instance, r.DisplayName, r.Shape = work.Instance.ID, work.Instance.DisplayName, work.Config.Instance.Shape
	r.GPUs, r.RetryAt = work.gpus.remembered, time.Time{}
	r.Answers, r.Diag = work.answers, work.diag.Diag
	r.Checks = append([]result.Result{{Name: report.NodeCheck, Finding: result.Unseen}}, work.unrun...)
	for _, name := range work.Steps.Names() {
		r.Steps = append(r.Steps, result.Result{Name: name, Finding: result.Unseen})
	}
	s.closeAlarm(configCheck)
	if s.onConsole[configCheck] { // the check ends here, so nothing else would say that its problem is over
		valid := result.Result{Name: configCheck, Finding: result.OK.Say("the config is valid")}
		s.logResult(checkKind, valid, report.Describe(valid))
	}

	s.takeGPUs(work.gpus)
	if work.diag.Check.State != "" {
		s.setCheck(result.Result{Name: report.DiagCheck, Finding: work.diag.Check})
	}
	if work.crashes >= crashLoop {
		s.setCheck(crashLooping(work.crashes))
	}
}

func (s *daemonState) takeGPUs(gpus gpuSetup) {
	s.gpus = gpus
	if gpus.present() && gpus.offered == nil {
		s.setCheck(offeredResult(result.Skipped.Because(result.ReasonCheckOff, "health.checks turns it off")))
	}
}

func (s *daemonState) takeStep(res result.Result) {
	old := previous(s.report.Steps, res.Name)
	s.announce(stepKind, old, res)

	justFinished := res.State.Passes() && !old.State.Passes()
	if justFinished && !old.Is(result.ReasonNotYetRun) {
		s.effects.recheck = append(s.effects.recheck, "disk", "runtime")
	}
	if old.State == result.Running && mig.PreparesGPUs(res.Name) {
		s.effects.recheck = append(s.effects.recheck, "gpu")
	}

	if res.State == result.Running {
		isRetry := res.Message == s.lastChange[res.Name]
		lastTryFailed := old.Reason != "" && !old.State.Passes()
		s.lastChange[res.Name] = res.Message
		if isRetry && lastTryFailed { // while a retry runs, why the last try failed is still the news
			res.Finding = old.Finding
		}
	}
	s.report.Steps = put(s.report.Steps, res)
}

// takeOutcome takes one run of a group of checks.
func (s *daemonState) takeOutcome(outcome probes.Outcome) {
	s.report.TakeDevices(outcome.Group, outcome.Devices) // first, since a fault's event names its devices
	s.readings[outcome.Group] = outcome.Readings
	s.takeVersions(outcome.Versions)
	if outcome.Removed != "" {
		s.dropCheck(outcome.Removed)
	}
	for _, notice := range outcome.Notices {
		s.announceNotice(notice)
	}
	for _, res := range outcome.Results {
		s.setCheck(res)
	}
	if outcome.Group != "gpu" {
		return
	}
	if outcome.Aliases != nil {
		s.aliases = *outcome.Aliases
	}
	s.effects.findPods = s.effects.findPods || len(s.report.GPUs) > 0
	summary := mig.Relevant(outcome.Results)
	if s.gpuSummary != "" && summary != s.gpuSummary {
		s.effects.replan = true
	}
	s.labels, s.gpuSummary = outcome.Labels, summary
}

func (s *daemonState) takeSighting(sighting kube.Sighting) {
	if node := sighting.Node; node != nil {
		s.announceCordon(s.report.Cordon, node.Cordon)
		s.report.Node, s.report.Cordon, s.report.CordonNote = node.Name, node.Cordon.By, node.Cordon.Note
		s.otherHolds = node.Holds
		s.takeRequest(node.Request)
		s.effects.nodeLabels = map[string]string{}
		maps.Copy(s.effects.nodeLabels, node.Labels)
		if s.gpus.taint != "" {
			s.setCheck(result.Result{Name: taintCheck, Finding: s.gpus.judgeTaint(*node)})
		}
		if !s.nodeWasSeen { // kubelet listens by now, and the join's cordon should not wait for the next round
			s.effects.recheck = append(s.effects.recheck, "runtime")
		}
		s.nodeWasSeen = true
	}
	s.setCheck(result.Result{Name: report.NodeCheck, Finding: sighting.Finding.Redacted()})
}

func (s *daemonState) setCheck(res result.Result) {
	if isAlarm(res.State) {
		res.Since = s.firstSeen(res)
		res = s.withEarlierPods(s.afterReboots(res))
		s.openAlarm(res)
	}
	s.announce(checkKind, previous(s.report.Checks, res.Name), res)
	s.report.Checks = put(s.report.Checks, res)
}

// conclude derives the holds and the phase, and returns a snapshot with the effects since the last one.
func (s *daemonState) conclude() (*snapshot, effects) {
	r := &s.report
	r.Holds = append(holds.OfResults(r.Steps, r.Checks), s.otherHolds...)
	if r.Cordon != lifecycle.Join {
		r.Holds = r.Holds.InService()
	}
	r.Phase = report.PhaseOf(*r, s.nodeWasSeen)
	if !s.nodeWasSeen || r.Phase == report.Starting { // until then nearly everything would be a hold
		r.Holds = nil
	}
	s.extendTimeline()
	s.forgetMendedFaults()

	now := &snapshot{report: *r, labels: s.labels, readings: maps.Clone(s.readings)}
	now.report.Steps, now.report.Checks = slices.Clone(r.Steps), slices.Clone(r.Checks)
	pending := s.effects
	s.effects = effects{}
	return now, pending
}

func (s *daemonState) extendTimeline() {
	r := &s.report
	count := len(r.Timeline)
	samePhase := count > 0 && r.Timeline[count-1].Phase == r.Phase
	if samePhase || r.Phase == report.Starting {
		return
	}
	kept := r.Timeline[max(0, count+1-maxTimeline):]
	r.Timeline = append(slices.Clone(kept), report.Entry{Phase: r.Phase, At: thisSecond()}) // snapshots share the old
	s.announcePhase()
}

// previous returns the named result as it stands. One that is not listed yet has not run.
func previous(results []result.Result, name string) result.Result {
	for _, res := range results {
		if res.Name == name {
			return res
		}
	}
	return result.Result{Name: name, Finding: result.Unseen}
}

// put replaces the result of the same name, or appends res.
func put(results []result.Result, res result.Result) []result.Result {
	i := slices.IndexFunc(results, func(old result.Result) bool { return old.Name == res.Name })
	if i < 0 {
		return append(results, res)
	}
	results[i] = res
	return results
}

func thisSecond() time.Time { return time.Now().UTC().Truncate(time.Second) }
