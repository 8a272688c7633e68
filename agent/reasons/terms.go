package reasons

import (
	"okenode/agent/report"
	"okenode/probes/result"
)

// terms are the other words of a report that a person may ask `okenode explain` about.
func terms() []result.Source {
	phase := func(p report.Phase, meaning string) result.Source {
		return result.Source{Name: string(p), Summary: "A phase. " + meaning + " `okenode status` says more."}
	}
	action := func(a result.Action, remedy string) result.Source {
		return result.Source{Name: string(a), Summary: "The action that a fault needs. " + remedy}
	}
	state := func(name, meaning string) result.Source {
		return result.Source{
			Name: name, Summary: "A node's state in `kubectl okenode status`. " + meaning +
				" `kubectl okenode describe NODE` says more.",
		}
	}
	all := []result.Source{
		state("Stale", "Its daemon has stopped, has sent no heartbeat for 10 minutes, or is from an earlier boot."),
		state("NotOffering", "It is healthy, but offers pods none or too few of its GPUs."),
		state("Cordoned", "It is healthy, but takes no pods."),
		state("NotReady", "Its kubelet is not ready, or is silent."),
		state("Unmanaged", "okenode has never reported on it."),
		phase(report.Starting, "The daemon has not run every check and step yet."),
		phase(report.Preparing, "The steps before the join are under way."),
		phase(report.Held, "Nothing has failed, but a check has no verdict, a step has work left, "+
			"or okenode's cordon is on."),
		phase(report.Ready, "The machine is a node, nothing holds it, and okenode's cordon is off."),
		phase(report.Unhealthy, "The machine is a node, and a check or a step has failed."),
		phase(report.Blocked, "Something cannot go on without a person."),
		phase(report.Stopped, "The daemon does not run, so nothing is known."),
		action(result.ResetGPU, result.ResetRemedy),
		action(result.Reboot, result.RebootRemedy),
		action(result.PowerCycle, result.PowerCycleRemedy),
		action(result.Service, result.ServiceRemedy),
	}
	for _, name := range report.ConditionNames() {
		const summary = "A condition of the Node. It is True if each check of its subject passes, " +
			"False if one has failed, and Unknown otherwise."
		all = append(all, result.Source{Name: name, Summary: summary})
	}
	return all
}
