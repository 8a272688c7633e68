//go:build linux

package main

import (
	"slices"
	"strings"

	"okenode/agent/config"
	"okenode/agent/report"
	"okenode/agent/service"
	"okenode/test/cluster"
	standin "okenode/test/standin/fleet"
)

const (
	older    = "1.33.4"
	upgrades = "upgrade --kubernetes-version " + cluster.Version
)

func (r *rig) runOlder() {
	r.user = "okenode-roll"
	for _, m := range r.m {
		m.Configure(older, "")
	}
	for _, m := range r.m {
		r.await(m.Name+" Ready", func() bool { return m.Report().Phase == report.Ready && m.Reported() })
	}
}

func (r *rig) kubeletsAre(want ...string) {
	r.Helper()
	var got []string
	for _, m := range r.m {
		got = append(got, strings.TrimPrefix(r.node(m).Status.NodeInfo.KubeletVersion, "v"))
	}
	if !slices.Equal(got, want) {
		r.Fatalf("the kubelets are %q, want %q", got, want)
	}
}

var upgrading = []behaviour{
	{"upgrade drains and upgrades within the budget, and then has nothing to do", 3, func(r *rig) {
		r.runOlder()
		for _, m := range r.m {
			m.AddPod("train", "Job")
		}
		r.run(0, upgrades+" --all --dry-run", `^todo +3 .*upgrade `+cluster.Version, "Pods to evict: 3")
		r.kubeletsAre(older, older, older)
		r.run(0, upgrades+" --all --yes", `done \(3 of 3\)`)
		r.kubeletsAre(cluster.Version, cluster.Version, cluster.Version)
		r.stands("", "", "")
		r.hadOut(1)
		r.hasNoRequest()
		r.run(0, upgrades+" --all --yes", `^skipped +3 .*it is `+cluster.Version+` already`)
		r.run(0, "drift", "!MINORITY")

		r.run(1, "upgrade --kubernetes-version v1.34.0 {0} --yes", `^refused .*--allow-downgrade`)
		r.run(0, "upgrade --kubernetes-version v1.34.0 {0} --yes --allow-downgrade")
		r.kubeletsAre("1.34.0", cluster.Version, cluster.Version)
	}},
	{"upgrade touches no node for what it can foresee", 3, func(r *rig) {
		r.runOlder()
		r.m[0].AddPod("train", "Job")
		r.run(1, "upgrade --kubernetes-version 1.35.0 --all --yes", "nothing was changed.*upgrade the control plane first")
		r.run(1, "upgrade --kubernetes-version 1.30.0 --all --yes --allow-downgrade", "choose a version from 1.31 to 1.34")

		r.m[1].StopDaemon()
		r.m[2].WriteFiles(map[string]string{config.DefaultPath: "helth: {}"})
		if _, err := service.Reload(r.Context(), r.m[2].Files()); err == nil {
			r.Error("the config is taken")
		}
		r.settle()
		r.run(1, upgrades+" --all --yes", `^refused +1 +{1}: its daemon cannot be asked`, `^refused +1 +{2}: its config has an edit`)
		r.stands("pod:train", "", "")
		r.hadOut(0)
	}},
	{"a failed upgrade halts the roll, and the same command carries on", 2, func(r *rig) {
		r.runOlder()
		r.m[0].FailInstalls("the mirror lacks it")
		r.run(1, upgrades+" --all --yes --settle 0", `^failed +1 +{0}: .*the mirror lacks it`, "The same command carries on")
		r.stands("cordoned marked", "marked")
		r.kubeletsAre(older, older)
		r.m[0].FailInstalls("")
		r.run(0, upgrades+" --all --yes", "Carrying on")
		r.kubeletsAre(cluster.Version, cluster.Version)
		r.stands("", "")
		r.hadOut(1)
	}},
	{"an upgrade that has installed nothing can be called off", 1, func(r *rig) {
		r.runOlder()
		r.m[0].FailInstalls("the mirror lacks it")
		r.run(1, upgrades+" --all --yes --settle 0", "the mirror lacks it")
		r.run(0, "upgrade --kubernetes-version "+older+" --all --yes --start-over")
		r.stands("")
		if text := r.m[0].Files().Text(config.DefaultPath); !strings.Contains(text, older) {
			r.Errorf("the config is %s", text)
		}
	}},
	{"an upgrade can be called off during its download", 1, func(r *rig) {
		r.runOlder()
		r.m[0].SlowDownloads()
		first := r.start(upgrades + " --all --yes")
		r.await("the download", func() bool { return strings.HasPrefix(r.m[0].Report().Find("packages").Message, "download") })
		first.interrupt(1)
		r.run(0, "upgrade --kubernetes-version "+older+" --all --yes --start-over")
		r.stands("")
		r.kubeletsAre(older)
	}},
	{"upgrade evicts no job from a node that could install no version", 1, func(r *rig) {
		r.runOlder()
		r.m[0].Configure(older, "steps: {packages: observe}\n")
		r.await("the report", func() bool { return r.m[0].Report().Phase == report.Ready && r.m[0].Reported() })
		r.m[0].AddPod("train", "Job")
		r.run(1, upgrades+" --all --yes", `^refused +1 +{0}: .*StepOff.*ssh {0} sudo okenode upgrade --dry-run`)
		r.stands("pod:train")
	}},
	{"the daemon's own refusal halts an upgrade, with its remedy", 1, func(r *rig) {
		r.runOlder()
		edited := standin.BaseConfig + "gpu: {timeout: 1m}\n"
		r.m[0].WriteFiles(map[string]string{config.DefaultPath: edited}) // which the Node does not show yet
		r.run(1, upgrades+" --all --yes", "ConfigNotApplied.*`ssh {0} sudo systemctl reload okenode`|its config has an edit")
		r.kubeletsAre(older)
		if got := r.m[0].Files().Text(config.DefaultPath); got != strings.TrimSpace(edited) {
			r.Errorf("the config is %s", got)
		}
	}},
}
