package gpu

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/instance"
)

// The vendors' resources. Each is also the key of a taint, and of the label that Oracle's manifests select.
const (
	NVIDIA = "nvidia.com/gpu"
	AMD    = "amd.com/gpu"
)

// Resource returns that of the machine's GPUs, or "" if it has none and should have none.
func Resource(bus []Device, shape instance.Shape) string {
	switch {
	case slices.ContainsFunc(bus, func(d Device) bool { return d.NVIDIA }):
		return NVIDIA
	case len(bus) > 0 || shape.GPUVendor == "amd":
		return AMD
	case shape.HasGPUs():
		return NVIDIA
	}
	return ""
}

// DefaultTaint is as OKE's own, so that the two are one. It is "" where there is to be none.
func (s Settings) DefaultTaint(resource string) string {
	if s.Taint == "off" || resource == "" {
		return ""
	}
	return resource + "=present:NoSchedule"
}

// Labeller words the hardware as Node Feature Discovery, GPU Feature Discovery and Oracle's labeler do.
type Labeller struct {
	Host     *host.Host
	Shape    instance.Shape
	Topology instance.Topology
	Settings Settings
}

// Labels returns none while a GPU is away: they say what the machine has, and the checks say what works.
func (f *Facts) Labels(l Labeller) map[string]string {
	if len(f.bus) == 0 || len(f.bus) < f.expected || f.nvidia() && whole(f.bus, f.nvml) != nil {
		return nil
	}
	if slices.ContainsFunc(f.nvml.GPUs, func(g sample.GPU) bool { return g.Unanswered > 0 || !g.Instances.Known() }) {
		return nil
	}
	return l.Labels(f.bus, f.nvml)
}

// Labels leaves out what only a driver can tell, if the sample is empty.
func (l Labeller) Labels(bus []Device, s sample.Sample) map[string]string {
	resource := Resource(bus, l.Shape)
	if l.Settings.Labels == "off" || resource == "" {
		return nil
	}
	labels := l.Topology.Labels()
	if labels[resource] = "true"; resource == AMD {
		labels["feature.node.kubernetes.io/amd-gpu"] = "true"
	} else {
		labels["feature.node.kubernetes.io/pci-10de.present"], labels["nvidia.com/gpu.present"] = "true", "true"
	}
	if whole(bus, s) == nil {
		for key, value := range l.features(s) {
			labels["nvidia.com/"+key] = value
		}
	}
	// One bad value would keep kubelet from starting.
	maps.DeleteFunc(labels, func(_, value string) bool { return !labelValue.MatchString(value) })
	return labels
}

var (
	labelValue = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
	unfit      = regexp.MustCompile(`[^\w. -]`)
)

func sanitise(text string) string {
	return strings.Join(strings.Fields(unfit.ReplaceAllString(text, "")), "-")
}

func (l Labeller) features(s sample.Sample) map[string]string {
	first := s.GPUs[0]
	labels := map[string]string{
		"gpu.product": sanitise(first.Name), "gpu.count": fmt.Sprint(len(s.GPUs)), "gpu.family": family(first.Capability),
		"gpu.machine": sanitise(l.Host.Text("/sys/class/dmi/id/product_name")), "cuda.driver-version.full": s.Driver,
		"mig.capable": fmt.Sprint(first.MIG.Known()),
	}
	if l.Settings.MIG.Strategy != "none" {
		labels["mig.strategy"] = l.Settings.MIG.Strategy
	}
	for i, number := range strings.SplitN(s.Driver, ".", 3) {
		labels["cuda.driver-version."+[]string{"major", "minor", "revision"}[i]] = number
	}
	version := func(key string, major, minor int) {
		if major > 0 {
			labels[key+".major"], labels[key+".minor"] = fmt.Sprint(major), fmt.Sprint(minor)
		}
	}
	version("gpu.compute", first.Capability[0], first.Capability[1])
	if version("cuda.runtime-version", s.CUDA/1000, s.CUDA%1000/10); s.CUDA > 0 {
		labels["cuda.runtime-version.full"] = fmt.Sprint(s.CUDA/1000, ".", s.CUDA%1000/10)
	}
	if first.MemoryMiB > 0 {
		labels["gpu.memory"] = fmt.Sprint(first.MemoryMiB)
	}
	migFeatures(labels, l.Settings.MIG.Strategy, s.GPUs)
	return labels
}

func migFeatures(labels map[string]string, strategy string, gpus []sample.GPU) {
	devices, cut, filled := map[string]int{}, 0, 0
	for _, g := range gpus {
		its := layout.Devices(g.Layout())
		for name, count := range its {
			devices[name] += count
		}
		if filled += min(len(its), 1); g.MIG.Value {
			cut++
		}
	}
	if strategy == "single" && cut > 0 && (filled < len(gpus) || len(devices) > 1) {
		labels["gpu.product"] += "-MIG-INVALID"
		labels["gpu.count"], labels["gpu.memory"] = "0", "0"
		return
	}
	for name, count := range devices {
		switch dotted := strings.ReplaceAll(name, "+", "."); strategy {
		case "mixed":
			labels["mig-"+dotted+".count"] = fmt.Sprint(count)
		case "single":
			labels["gpu.product"] += "-MIG-" + dotted
			labels["gpu.count"] = fmt.Sprint(count)
			for _, p := range gpus[0].Profiles {
				if strings.HasSuffix(name, p.Name) {
					labels["gpu.memory"] = fmt.Sprint(p.MemoryMiB)
				}
			}
		}
	}
}

func family(capability [2]int) string {
	switch capability {
	case [2]int{7, 5}:
		return "turing"
	case [2]int{8, 9}:
		return "ada-lovelace"
	}
	return map[int]string{6: "pascal", 7: "volta", 8: "ampere", 9: "hopper", 10: "blackwell", 12: "blackwell"}[capability[0]]
}
