package oke

import "okenode/probes/result"

// The reasons of the join step and of leaving the cluster.
var (
	ReasonBootstrapFailed = result.Reason{
		Code: "BootstrapFailed",
		Meaning: "`oke bootstrap`, or Oracle's script that runs it, failed or exceeded bootstrap.timeout (10 minutes " +
			"by default).",
		Remedy: "Its whole output is in /run/okenode/join.log, or after a script in `journalctl -u oke`. okenode " +
			"keeps trying.",
	}
	ReasonContainersLeft = result.Reason{
		Code: "ContainersLeft",
		Meaning: "`okenode leave` has stopped kubelet, CRI-O and the pods, and 15 seconds later containers still run " +
			"outside kubepods.slice. They may hold a GPU.",
		Remedy: "Find them with `pgrep -a conmon` and stop them, or reboot; then run `okenode leave` again.",
	}
	ReasonFlagNotSupported = result.Reason{
		Code: "FlagNotSupported",
		Meaning: "This machine joins with one of Oracle's scripts, which cannot apply bootstrap.crioExtraArgs or " +
			"bootstrap.manageGPUServices as the config sets them.",
		Remedy: "Remove those keys, then `systemctl restart okenode`. CRI-O's settings can go into " +
			"/etc/crio/crio.conf.d.",
	}
	ReasonHookFailed = result.Reason{
		Code: "HookFailed",
		Meaning: "A command in hooks.beforeJoin or hooks.afterJoin failed or exceeded its timeout (5 minutes by " +
			"default). Its output is kept out of reports, as it may hold secrets.",
		Remedy: "Its output is in /run/okenode/join.log. Fix the hook or its timeout, then `systemctl restart " +
			"okenode`.",
	}
	ReasonKubeletNotRegistered = result.Reason{
		Code: "KubeletNotRegistered",
		Meaning: "`oke bootstrap` has succeeded, but kubelet has no client certificate yet, so there is no Node. " +
			"okenode runs the bootstrap again after 3 minutes.",
		Remedy: "If this lasts, see `journalctl -u kubelet -u crio` and `kubectl get csr`.",
	}
	ReasonNoJoinProgram = result.Reason{
		Code: "NoJoinProgram",
		Meaning: "The machine has none of Oracle's ways to join: no `oke` program, no /etc/oke/oke-install.sh and no " +
			"oke_init_script in its metadata. No step is set to install Oracle's package either.",
		Remedy: "Start it from an OKE worker image, or let the packages step install from repos.mirrors.",
	}
	ReasonNotAuthorized = result.Reason{
		Code:    "NotAuthorized",
		Meaning: "The cluster refuses to bootstrap this instance, because no IAM policy lets it join.",
		Remedy: "Put the instance in a dynamic group, and add the policy `Allow dynamic-group GROUP to " +
			"{CLUSTER_JOIN} in compartment id CLUSTER_COMPARTMENT`. It can take minutes to apply; okenode keeps " +
			"trying.",
	}
	ReasonOtherCluster = result.Reason{
		Code: "OtherCluster",
		Meaning: "Kubelet already has a credential for a cluster whose CA is not cluster.ca. okenode does not move a " +
			"node between clusters because of a config edit.",
		Remedy: "Correct cluster.ca, then `systemctl restart okenode`. To move the node, drain it, `okenode leave` " +
			"and `okenode join`.",
	}
	ReasonVersionUnconfirmed = result.Reason{
		Code: "VersionUnconfirmed",
		Meaning: "The cluster has not confirmed a Kubernetes version. Before an upgrade, the control plane does not " +
			"report its own, so the upgrade is refused. After one, the Node cannot be read or does not show the " +
			"new version yet, for which kubelet has 3 minutes.",
		Remedy: "See `cluster.node` in `okenode status`. An upgrade that has begun continues by itself; run a " +
			"refused one again once the API server answers.",
	}
	ReasonWrongVersionRuns = result.Reason{
		Code: "WrongVersionRuns",
		Meaning: "An upgrade has installed the new package and restarted kubelet, and 3 minutes later the Node still " +
			"shows another version.",
		Remedy: "See `kubelet --version` and `journalctl -u kubelet -u crio`. To go back, run `okenode upgrade " +
			"--kubernetes-version VERSION --allow-downgrade`.",
	}
)

// Reasons lists every reason that this package declares.
var Reasons = []result.Reason{
	ReasonBootstrapFailed,
	ReasonContainersLeft,
	ReasonFlagNotSupported,
	ReasonHookFailed,
	ReasonKubeletNotRegistered,
	ReasonNoJoinProgram,
	ReasonNotAuthorized,
	ReasonOtherCluster,
	ReasonVersionUnconfirmed,
	ReasonWrongVersionRuns,
}
