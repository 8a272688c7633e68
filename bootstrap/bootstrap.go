// Package bootstrap turns a machine into a node. This file is the step graph.
package bootstrap

import (
	"context"
	"os"
	"slices"
	"strings"

	"okenode/bootstrap/cdi"
	"okenode/bootstrap/crio"
	"okenode/bootstrap/hostsettings"
	"okenode/bootstrap/mig"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/packages"
	"okenode/bootstrap/repos"
	"okenode/bootstrap/slurm"
	"okenode/bootstrap/step"
	"okenode/bootstrap/storage"
	"okenode/bootstrap/tuning"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/gpu"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// Settings are the steps' parts of the config.
type Settings struct {
	Cluster   cluster.Settings     `yaml:"cluster,omitempty"`
	Node      oke.Node             `yaml:"node,omitempty"`
	Bootstrap oke.Settings         `yaml:"bootstrap,omitempty"`
	Hooks     oke.Hooks            `yaml:"hooks,omitempty"`
	Slurm     slurm.Settings       `yaml:"slurm,omitempty"`
	Repos     repos.Settings       `yaml:"repos,omitempty"`
	Packages  packages.Settings    `yaml:"packages,omitempty"`
	Proxy     step.Proxy           `yaml:"proxy,omitempty"`
	Storage   storage.Settings     `yaml:"storage,omitempty"`
	Runtime   crio.Settings        `yaml:"runtime,omitempty"`
	Tuning    tuning.Settings      `yaml:"tuning,omitempty"`
	Steps     map[string]step.Mode `yaml:"steps,omitempty" oneof:"manage observe off"`
	// GPU is the checks' section, which the steps share.
	GPU gpu.Settings `yaml:"-"`
}

// Kubelet returns the way to kubelet's credential.
func (s Settings) Kubelet(h *host.Host) cluster.Kubelet {
	return cluster.Kubelet{Host: h, Kubeconfig: s.Node.Kubeconfig}
}

// Observers tell the steps what they cannot see for themselves.
type Observers struct {
	// Health runs the checks once.
	Health func(context.Context) []result.Result
	// KubeletVersion asks the cluster what the Node runs.
	KubeletVersion func(context.Context) (string, error)
	// Cluster is the Node and its pods.
	Cluster mig.Cluster
}

// Steps returns the graph for one machine.
func Steps(h *host.Host, s Settings, inst instance.Instance, shape instance.Shape, see Observers) []step.Step {
	onBus, _ := gpu.OnBus(h) // the gpu.count check reports a bus that cannot be read
	resource := gpu.Resource(onBus, shape)
	hasGPUs, amd := resource != "", resource == gpu.AMD
	cut := s.MIG(h, resource, see.Cluster)
	findLabels := func(ctx context.Context) map[string]string {
		var now sample.Sample
		if resource == gpu.NVIDIA && gpu.Paused(h) == nil {
			now, _ = cut.NVML.Look(ctx) // what a driver does not tell now is added once it does
		}
		return gpu.Labeller{Host: h, Shape: shape, Topology: inst.Topology, Settings: s.GPU}.Labels(onBus, now)
	}
	version, kubelet := s.Cluster.KubernetesVersion, s.Kubelet(h)
	node := packages.Node{Settings: s.Packages, Repos: s.Repos, Proxy: s.Proxy, Version: version, Kubelet: kubelet, Instance: inst}
	crioStep := crio.Step{
		Settings: s.Runtime, Cluster: s.Cluster, Proxy: s.Proxy, Kubelet: kubelet, ExtraArgs: s.Bootstrap.CrioExtraArgs, HasGPUs: hasGPUs, AMD: amd,
	}
	var runtime step.Planner = crioStep
	if s.manages("storage") {
		runtime = storage.Labelled{CrioRoot: s.Bootstrap.CrioRoot(), Runtime: runtime}
	}

	takenOver := func() bool { return oke.TakenOver(kubelet) }
	unlessUpgrading := func() bool {
		_, asked := upgrade.Asked(h, version)
		return !asked && takenOver()
	}

	if s.Steps["slurm"] == step.Observe { // An observed drain would pass as a warning, and let the join in beside the jobs.
		s.Slurm.HandOver = false
	}
	handOver := &slurm.Step{Settings: s.Slurm, Health: see.Health}
	steps := []step.Step{
		{Name: "slurm", Planner: handOver},
		{Name: "repos", Needs: []string{"slurm"}, Planner: repos.Step{Settings: s.Repos, Version: version, Kubelet: kubelet}},
		{Name: "download", Needs: []string{"repos"}, Planner: &packages.Download{Node: node}},
		{Name: "storage", Needs: []string{"slurm"}, HandsOff: takenOver, Planner: storage.Step{
			Settings: s.Storage, Shape: shape, CrioRoot: s.Bootstrap.CrioRoot(), Cluster: s.Cluster, Instance: inst, Kubelet: kubelet, NodeName: s.nodeName(),
		}},
		{Name: "tuning", Needs: []string{"slurm"}, HandsOff: takenOver, Planner: tuning.Step{Settings: s.Tuning, Shape: shape, HasGPUs: hasGPUs}},
		{Name: "packages", Needs: []string{"download", "storage"}, HandsOff: unlessUpgrading, Planner: &packages.Install{Node: node}},
		{Name: "runtime", Needs: []string{"packages"}, HandsOff: unlessUpgrading, Planner: runtime},
		{Name: "mig", Needs: []string{"slurm"}, WaitsForWorkloads: true, Optional: true, Planner: cut},
		{Name: "cdi", Needs: []string{"mig"}, Optional: true, Planner: cut.CDI},
		{Name: "join", Needs: []string{"runtime", "tuning", "cdi"}, HandsOff: unlessUpgrading, Planner: &oke.Step{
			Labels: s.ownerLabels(resource), Taint: s.GPU.DefaultTaint(resource), Find: findLabels, NoPackage: !s.manages("packages") || s.Repos.ImageOnly(h),
			Settings: s.Bootstrap, Node: s.Node, Hooks: s.Hooks, Cluster: s.Cluster, Instance: inst, Kubelet: kubelet, KubeletVersion: see.KubeletVersion,
			CheckRestart: crioStep.CheckRestart,
		}},
	}
	for i := range steps {
		steps[i].Mode = s.Steps[steps[i].Name]
	}
	named := func(name string) *step.Step {
		return &steps[slices.IndexFunc(steps, func(s step.Step) bool { return s.Name == name })]
	}
	oraclesFirst := named("packages")
	if !s.manages("packages") {
		oraclesFirst = named("join")
	}
	oraclesFirst.Planner = hostsettings.RecordBefore{Planner: oraclesFirst.Planner, StepName: oraclesFirst.Name, Kubelet: kubelet}
	named("join").Planner = hostsettings.RecordAfter{Planner: named("join").Planner, Kubelet: kubelet}
	// What cannot be taken back comes after the download, which proves that the packages can be had.
	if len(s.Storage.Wipe) > 0 {
		named("storage").Needs = []string{"slurm", "download"}
	}
	if s.Slurm.HandOver {
		handOver.Later = []step.Step{*named("storage"), *named("runtime"), *named("join")}
		named("repos").Needs, named("slurm").Needs = nil, []string{"download"}
		steps[0], steps[1], steps[2] = *named("repos"), *named("download"), *named("slurm")
	}
	return steps
}

// MIG returns the mig step's planner, which holds that of the cdi step.
func (s Settings) MIG(h *host.Host, resource string, node mig.Cluster) *mig.Step {
	nvml, nvidia := &gpu.NVML{Host: h, Timeout: s.GPU.Timeout}, resource == gpu.NVIDIA
	return &mig.Step{
		Settings: s.GPU.MIG, NVML: nvml, Kubelet: s.Kubelet(h), Cluster: node, NVIDIA: nvidia,
		CDI: cdi.Step{NVML: nvml, Wanted: nvidia && s.Runtime.Ours(), Managed: s.manages("cdi")},
	}
}

func (s Settings) manages(name string) bool {
	return s.Steps[name] != step.Off && s.Steps[name] != step.Observe
}

// ownerLabels keep the GPU Operator from what is ours. It sets such a label only where there is none.
func (s Settings) ownerLabels(resource string) map[string]string {
	labels := map[string]string{}
	if resource != gpu.NVIDIA {
		return labels
	}
	if s.GPU.MIG.Owner == "okenode" && s.manages("mig") {
		labels[mig.ManagerLabel] = "false"
	}
	if s.GPU.MIG.Config != "" {
		labels[mig.ConfigLabel] = s.GPU.MIG.Config
	}
	if s.Runtime.Owner == "okenode" && s.Runtime.Ours() {
		labels["nvidia.com/gpu.deploy.container-toolkit"] = "false"
	}
	return labels
}

// nodeName is "" for a Node that is named by its address.
func (s Settings) nodeName() string {
	given, _ := oke.TakeFlag(strings.Fields(s.Bootstrap.KubeletExtraArgs), "--hostname-override")
	if s.Node.Name == "" && len(given) > 0 {
		return strings.ToLower(given[len(given)-1])
	}
	return s.Node.Name
}

// Names returns the steps' names, in order.
func Names() []string {
	var names []string
	for _, s := range Steps(&host.Host{Root: os.DevNull}, Settings{}, instance.Instance{}, instance.Shape{}, Observers{}) {
		names = append(names, s.Name)
	}
	return names
}
