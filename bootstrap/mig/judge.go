package mig

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"okenode/bootstrap/cdi"
	"okenode/bootstrap/step"
	"okenode/probes/gpu"
	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/result"
)

var noLayoutRequested = result.OK.Say("no layout is asked for")

// judge compares the GPUs with the request, and fills in sit.now and sit.want. The verdict is Pending if the
// GPUs are to be changed. stateLabel is the value for the Node's state label, or "" if there is none to give.
func (s *Step) judge(ctx context.Context, h *host.Host, sit *situation) (verdict result.Finding, stateLabel string) {
	if sit.NotOurs != "" {
		return result.Skipped.Because(step.ReasonNotOurs, "%s", sit.NotOurs), ""
	}
	// Without a request, the GPUs are sampled only to show their layout before the join, or to end a change.
	joined, _ := s.Kubelet.Joined()
	idle := sit.Config == "" && !sit.changeStarted
	needsNoSample := joined || h.FilesOnly()
	if idle && needsNoSample {
		return noLayoutRequested, ""
	}

	var err error
	sit.now, err = s.sampleLayouts(ctx, h)
	switch {
	case sit.Config == "":
		anyHasMIGOn := slices.ContainsFunc(sit.now.GPUs, func(g sample.GPU) bool { return g.MIG.Value })
		if err != nil || !anyHasMIGOn {
			return noLayoutRequested, ""
		}
		current := layout.Summary(layout.Current(sit.now))
		return result.OK.Say("no layout is asked for, so this one stays: %s", current), ""
	case err != nil || gpu.NoDriver(sit.now):
		return s.judgeWithoutGPUs(sit, err)
	}
	return s.judgeLayout(h, sit)
}

// sampleLayouts fails unless every GPU reports its layout. A missing driver is no error: the sample shows it.
func (s *Step) sampleLayouts(ctx context.Context, h *host.Host) (sample.Sample, error) {
	now, err := s.NVML.Sample(ctx)
	if err != nil || gpu.NoDriver(now) {
		return now, err
	}
	if err := gpu.AllAnswer(h, now); err != nil {
		return now, err
	}
	for _, g := range now.GPUs {
		if !g.Instances.Known() || g.MIG.Failed() {
			return now, fmt.Errorf("GPU %s does not report its MIG layout; only root may ask", g.Address)
		}
	}
	return now, nil
}

// judgeWithoutGPUs is for a request that cannot be compared with the GPUs. err is nil if there is no driver.
func (s *Step) judgeWithoutGPUs(sit *situation, err error) (verdict result.Finding, stateLabel string) {
	// A layout that was reached is probably still there, so its label must not cordon the node.
	pendingIfNew := layout.StatePending
	if sit.Config == sit.lastReached {
		pendingIfNew = ""
	}
	switch {
	case errors.Is(err, host.ErrUnavailable):
		return result.Unknown.Because(result.ReasonCannotPlan, "%s asks for %s; %v", sit.Source, sit.Config, err), ""
	case s.failure != nil: // the failed change may be why the GPUs do not answer
		return s.failure.finding, layout.StateFailed
	case err == nil:
		return result.Skipped.Because(gpu.ReasonDriverNotLoaded,
			"%s follows when there is a driver", sit.Config), layout.StatePending
	case result.In(err).Is(gpu.ReasonPaused):
		return result.Skipped.Because(gpu.ReasonPaused, "%v", err), pendingIfNew
	}
	return result.Warning.Because(cdi.ReasonGPUsUnwell,
		"%s cannot be confirmed or applied: %v", sit.Config, err), pendingIfNew
}

func (s *Step) judgeLayout(h *host.Host, sit *situation) (verdict result.Finding, stateLabel string) {
	file, err := s.Settings.File(h)
	if err == nil {
		sit.want, err = file.Resolve(sit.Config, layout.OfSample(sit.now))
	}
	if err != nil {
		refused := result.Warning.Because(ReasonMIGConfigRefused,
			"%s is refused, and the GPUs stay as they are: %v", sit.Source, err)
		return refused.Fix("Correct %s.", sit.Source), layout.StateFailed
	}
	if s.failure != nil && s.failure.goal != sit.goal() { // the same name now stands for another layout
		s.failure = nil
	}
	switch {
	case len(neededOrders(sit.now, sit.want)) == 0:
		return result.OK.Say("%s: %s", sit.Config, layout.Summary(sit.want)), layout.StateSuccess
	case s.failure != nil:
		return s.failure.finding, layout.StateFailed
	}
	return result.Finding{State: result.Pending}, layout.StatePending
}

// neededOrders returns an order for each GPU that is not as wanted, now or after its next reset.
func neededOrders(now sample.Sample, want []*sample.Layout) []sample.Order {
	var orders []sample.Order
	for i, g := range now.GPUs {
		if i >= len(want) || want[i] == nil {
			continue
		}
		differs := layout.Describe(g.Layout()) != layout.Describe(*want[i])
		if differs || g.MIGAfterReset != want[i].Enabled {
			orders = append(orders, sample.Order{Address: g.Address, Layout: *want[i]})
		}
	}
	return orders
}
