package agent

import (
	"context"
	"errors"
	"strings"
	"time"

	"okenode/agent/commandlock"
	"okenode/agent/config"
	"okenode/agent/lifecycle"
	"okenode/agent/request"
	"okenode/agent/upgrade"
	stored "okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

const (
	// passWait is how long an upgrade waits for a pass of the steps to end.
	passWait = 10 * time.Minute
	holdWait = 30 * time.Second
	holdPoll = 50 * time.Millisecond
)

// acceptUpgrade is the verb of `kubectl okenode upgrade`. It refuses what `okenode upgrade` refuses.
func (a asked) acceptUpgrade(ctx context.Context, call request.Call, args request.Upgrade) request.Reply {
	h := a.Machine.Host
	unlock, err := commandlock.Take(h, "upgrade", call.By)
	if err != nil {
		return ended(request.Refused, err, request.ReasonRequestFailed)
	}
	defer unlock()
	a.reloader.mu.Lock()
	defer a.reloader.mu.Unlock()

	// The upgrade would apply such an edit too, which nobody has asked for.
	if edit := a.reloader.judgeFile(ctx); edit.State != result.OK {
		return refusalWithRemedy(edit)
	}
	version := config.Flag{Name: "the request", Key: cluster.VersionKey, Value: args.Version}
	cfg, err := a.reloader.resolve(ctx, config.ForUpgrade, version)
	if err != nil {
		return ended(request.Refused, err, request.ReasonRequestFailed)
	}
	order := upgrade.Upgrade{Config: cfg, Downgrade: args.AllowDowngrade, InDaemon: a.betweenPasses}
	if a.work.Load().Config.Cluster.KubernetesVersion != args.Version { // otherwise the file keeps its comments
		order.File = cfg.ToStore
	}
	if pending := stored.Pending(h); pending != "" && pending != args.Version {
		// That upgrade must not go on to its install, nor move while this one is planned.
		resume, err := a.haltSteps(ctx)
		if err != nil {
			return ended(request.Stopped, err, request.ReasonRequestFailed)
		}
		defer resume()
		order.InDaemon = a.storeAndApply
	}
	plan, err := order.Plan(ctx, h)
	if err != nil {
		return ended(request.Refused, err, request.ReasonRequestFailed)
	}
	if !plan.State.Passes() {
		return refusalWithRemedy(plan.Finding)
	}
	for _, change := range plan.Changes {
		if err := change.Apply(ctx, a.Machine); err != nil {
			return ended(request.Stopped, err, request.ReasonRequestFailed)
		}
	}
	a.awaitUpgradeHold(ctx, call)
	signal(a.reloader.loop.out.replan) // also for one that was stored before, whose cause of failure may be fixed
	return request.Reply{Stage: request.Done, Finding: plan.Finding}
}

// whyNoUpgrade lets a roll know, before it drains the node, of a refusal that holds for every version.
func whyNoUpgrade(h *host.Host, cfg *config.Config) string {
	refusal, _ := upgrade.Upgrade{Config: cfg}.RefuseConfig(h, cfg.Cluster.KubernetesVersion)
	return refusal.Reason
}

// awaitUpgradeHold makes sure that a report with the answer also has the upgrade's hold, for as long as that lasts.
// Its end is how the asker knows that the upgrade has ended.
func (a asked) awaitUpgradeHold(ctx context.Context, call request.Call) {
	call.Progress(result.Running.Say("it is accepted"), nil) // a new report has the holds gathered again
	ctx, cancel := context.WithTimeout(ctx, holdWait)
	defer cancel()
	for a.Machine.Exists(state.Upgrade.Path) && !a.Report().Holds.Has(lifecycle.Upgrade) {
		if !host.Sleep(ctx, holdPoll) {
			return
		}
	}
}

// refusalWithRemedy puts the remedy into the message, as an answer has no other place for it.
func refusalWithRemedy(why result.Finding) request.Reply {
	why.Message = strings.TrimSpace(why.Message + ". " + why.Remedy)
	return request.Reply{Stage: request.Refused, Finding: why.Redacted()}
}

// betweenPasses stores an upgrade and applies its config while no step runs: with the old config,
// the steps would drop it. The caller holds the reloader's lock.
func (a asked) betweenPasses(ctx context.Context, store func() error) error {
	if err := a.awaitEndOfPass(ctx); err != nil {
		return err
	}
	defer a.turns.end()
	return a.storeAndApply(ctx, store)
}

// haltSteps lets the steps that are running end, and begins no other until resume is called.
// The caller holds the reloader's lock.
func (a asked) haltSteps(ctx context.Context) (resume func(), err error) {
	a.work.Load().Steps.Retire()
	err = a.awaitEndOfPass(ctx)
	a.reloader.apply(*a.work.Load()) // the next pass needs steps that are not retired
	if err != nil {
		return nil, err
	}
	return a.turns.end, nil
}

// awaitEndOfPass takes the steps' turn, which the caller must end.
func (a asked) awaitEndOfPass(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, passWait)
	defer cancel()
	if !a.turns.take(waiting) {
		return errors.New("a step or a GPU reset has not ended; see `okenode status`. Nothing was changed")
	}
	return nil
}

func (a asked) storeAndApply(ctx context.Context, store func() error) error {
	if err := store(); err != nil {
		return err
	}
	_, err := a.reloader.applyFile(context.WithoutCancel(ctx), config.ForDaemon)
	return err
}
