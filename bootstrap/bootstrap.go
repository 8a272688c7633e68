// Package bootstrap turns a machine into a node. This file is the step graph.
package bootstrap

import (
	"os"
	"slices"

	"okenode/bootstrap/crio"
	"okenode/bootstrap/oke"
	"okenode/bootstrap/packages"
	"okenode/bootstrap/repos"
	"okenode/bootstrap/slurm"
	"okenode/bootstrap/step"
	"okenode/bootstrap/storage"
	"okenode/bootstrap/tuning"
	"okenode/probes/cluster"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/instance"
)

// Settings are the steps' parts of the config.
type Settings struct {
	Cluster   cluster.Settings     `yaml:"cluster,omitempty"`
	Node      oke.Node             `yaml:"node,omitempty"`
	Bootstrap oke.Settings         `yaml:"bootstrap,omitempty"`
	Hooks     oke.Hooks            `yaml:"hooks,omitempty"`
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

// Steps returns the graph for one machine.
func Steps(h *host.Host, s Settings, inst instance.Instance, shape instance.Shape) []step.Step {
	onBus, _ := gpu.OnBus(h) // the gpu.count check reports a bus that cannot be read
	hasGPUs := shape.HasGPUs() || len(onBus) > 0
	amd := shape.GPUVendor == "amd" || len(onBus) > 0 && !slices.ContainsFunc(onBus, func(d gpu.Device) bool { return d.NVIDIA })
	version, kubelet := s.Cluster.KubernetesVersion, s.Kubelet(h)
	apt := packages.Apt{Settings: s.Packages, Repos: s.Repos, Proxy: s.Proxy, Version: version, Kubelet: kubelet}

	steps := []step.Step{
		{Name: "slurm", Planner: slurm.Step{}},
		{Name: "repos", Needs: []string{"slurm"}, Planner: repos.Step{Settings: s.Repos, Version: version, Kubelet: kubelet}},
		{Name: "download", Needs: []string{"repos"}, Planner: &packages.Download{Apt: apt}},
		{Name: "storage", Needs: []string{"slurm"}, Planner: storage.Step{
			Settings: s.Storage, Shape: shape, CrioRoot: s.Bootstrap.CrioRoot(), Cluster: s.Cluster, Instance: inst, Kubelet: kubelet,
		}},
		{Name: "tuning", Needs: []string{"slurm"}, Planner: tuning.Step{Settings: s.Tuning, Shape: shape, HasGPUs: hasGPUs}},
		{Name: "packages", Needs: []string{"download", "storage"}, Planner: &packages.Install{Apt: apt}},
		{Name: "runtime", Needs: []string{"packages"}, Planner: crio.Step{
			Settings: s.Runtime, Cluster: s.Cluster, Proxy: s.Proxy, ExtraArgs: s.Bootstrap.CrioExtraArgs, HasGPUs: hasGPUs, AMD: amd,
		}},
		{Name: "join", Needs: []string{"runtime", "tuning"}, Planner: &oke.Step{
			Settings: s.Bootstrap, Node: s.Node, Hooks: s.Hooks, Cluster: s.Cluster, Instance: inst, Kubelet: kubelet,
		}},
	}
	for i := range steps {
		steps[i].Mode = s.Steps[steps[i].Name]
	}
	return steps
}

// Names returns the steps' names, in order.
func Names() []string {
	var names []string
	for _, s := range Steps(&host.Host{Root: os.DevNull}, Settings{}, instance.Instance{}, instance.Shape{}) {
		names = append(names, s.Name)
	}
	return names
}
