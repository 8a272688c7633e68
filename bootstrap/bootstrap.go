// Package bootstrap turns a machine into a node. This file is the step graph.
package bootstrap

import (
	"context"
	"os"
	"slices"
	"strings"

	"okenode/bootstrap/crio"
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
}

// Steps returns the graph for one machine.
func Steps(h *host.Host, s Settings, inst instance.Instance, shape instance.Shape, see Observers) []step.Step {
	onBus, _ := gpu.OnBus(h) // the gpu.count check reports a bus that cannot be read
	hasGPUs := shape.HasGPUs() || len(onBus) > 0
	amd := shape.GPUVendor == "amd" || len(onBus) > 0 && !slices.ContainsFunc(onBus, func(d gpu.Device) bool { return d.NVIDIA })
	version, kubelet := s.Cluster.KubernetesVersion, s.Kubelet(h)
	apt := packages.Apt{Settings: s.Packages, Repos: s.Repos, Proxy: s.Proxy, Version: version, Kubelet: kubelet}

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
		{Name: "download", Needs: []string{"repos"}, Planner: &packages.Download{Apt: apt}},
		{Name: "storage", Needs: []string{"slurm"}, HandsOff: takenOver, Planner: storage.Step{
			Settings: s.Storage, Shape: shape, CrioRoot: s.Bootstrap.CrioRoot(), Cluster: s.Cluster, Instance: inst, Kubelet: kubelet, NodeName: s.nodeName(),
		}},
		{Name: "tuning", Needs: []string{"slurm"}, HandsOff: takenOver, Planner: tuning.Step{Settings: s.Tuning, Shape: shape, HasGPUs: hasGPUs}},
		{Name: "packages", Needs: []string{"download", "storage"}, HandsOff: unlessUpgrading, Planner: &packages.Install{Apt: apt}},
		{Name: "runtime", Needs: []string{"packages"}, HandsOff: unlessUpgrading, Planner: crio.Step{
			Settings: s.Runtime, Cluster: s.Cluster, Proxy: s.Proxy, Kubelet: kubelet, ExtraArgs: s.Bootstrap.CrioExtraArgs, HasGPUs: hasGPUs, AMD: amd,
		}},
		{Name: "join", Needs: []string{"runtime", "tuning"}, HandsOff: unlessUpgrading, Planner: &oke.Step{
			Settings: s.Bootstrap, Node: s.Node, Hooks: s.Hooks, Cluster: s.Cluster, Instance: inst, Kubelet: kubelet, KubeletVersion: see.KubeletVersion,
		}},
	}
	for i := range steps {
		steps[i].Mode = s.Steps[steps[i].Name]
	}
	named := func(name string) *step.Step {
		return &steps[slices.IndexFunc(steps, func(s step.Step) bool { return s.Name == name })]
	}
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
