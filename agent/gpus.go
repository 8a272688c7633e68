package agent

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"okenode/agent/config"
	"okenode/agent/kube"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/bootstrap/mig"
	"okenode/bootstrap/oke"
	"okenode/probes"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/result"
)

const taintCheck = "cluster.taint"

// gpuNews carries what the checks see of the GPUs to the Node's labels, and what either says to the steps.
type gpuNews struct {
	daemon *Daemon

	mu     sync.Mutex
	labels map[string]string
	// gist is what the last look said that a step may have to act on.
	gist string
}

func (d *Daemon) followGPUs(cfg *config.Config, reporter *kube.Reporter, checks *probes.Suite) *gpuNews {
	h, news := d.Machine.Host, &gpuNews{daemon: d}
	bus, _ := gpu.OnBus(h) // the gpu.count check reports a bus that cannot be read
	resource := gpu.Resource(bus, cfg.Shape())
	if resource == "" {
		return news
	}
	reporter.Offers = d.followOffers(cfg, resource, len(bus))
	follower := &mig.Follower{Machine: d.Machine, Operator: cfg.GPU.MIG.Owner == "operator"}
	reporter.Follow = func(node string, labels map[string]string, taints []string) {
		if taint := cfg.GPU.DefaultTaint(resource); taint != "" {
			d.board.setCheck(result.Result{Name: taintCheck, Finding: judgeTaint(node, taint, slices.Contains(taints, resource))})
		}
		changed, err := follower.See(labels)
		if err != nil {
			d.Log.Warn("the next boot may start with an older MIG layout: " + err.Error())
		}
		if changed && resource == gpu.NVIDIA {
			wake(d.replan)
		}
		if changed && labels[mig.StateLabel] != "" { // a pause may have begun or ended
			checks.Recheck("gpu")
		}
	}
	reporter.Changing = func(labels map[string]string) bool {
		r := d.board.snapshot()
		return (follower.Changing(labels) || r.Cordon == lifecycle.MIG) && !r.Find("mig").State.Passes()
	}
	reporter.Labels = func() (now, registered map[string]string) { return news.toLabel(h) }
	return news
}

// judgeTaint can only warn: a node's own credential may not put a taint back.
func judgeTaint(node, taint string, tainted bool) result.Finding {
	key, _, _ := strings.Cut(taint, "=")
	if tainted {
		return result.OK.Say("the Node has the taint %s", key)
	}
	return result.Warning.Because(ReasonTaintMissing, "the Node lacks the taint %s, so pods that need no GPU can land on it", key).
		Fix("`kubectl taint node %s %s`. If that is meant, set gpu.taint to off.", node, taint)
}

// toLabel returns nothing for a node that someone else has joined, where a new label could start or stop their pods.
func (n *gpuNews) toLabel(h *host.Host) (now, registered map[string]string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.labels == nil || !oke.Ours(h) {
		return nil, nil
	}
	return n.labels, oke.Registered(h)
}

func (n *gpuNews) see(o probes.Outcome) {
	n.daemon.board.setOutcome(o)
	if o.Group != "gpu" {
		return
	}
	var gist string
	for _, name := range []string{"gpu.count", "gpu.driver", "gpu.mig", "gpu.runtime"} {
		if res := (report.Report{Checks: o.Results}).Find(name); res.State == result.OK {
			gist += res.Message
		} else {
			gist += res.Reason
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !maps.Equal(n.labels, o.Labels) {
		wake(n.daemon.board.changed)
	}
	if n.gist != "" && gist != n.gist {
		wake(n.daemon.replan)
	}
	n.labels, n.gist = o.Labels, gist
}
