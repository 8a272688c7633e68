package fleet

import (
	corev1 "k8s.io/api/core/v1"

	"okenode/probes/gpu/offered"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// OffersGPUs is true for a machine that has none, too.
func (m Machine) OffersGPUs() bool { return m.Offer.State != result.Warning }

// offerOf judges the Node itself, as the report may be a moment behind it or lack the check.
// Only the daemon knows of DRA, and whether the check is off.
func offerOf(m Machine) result.Finding {
	reported := m.Report.Find(offered.Check).Finding
	daemonHasDecided := reported.State == result.Warning || reported.State == result.Skipped
	if daemonHasDecided || offered.ThroughDRA(reported) {
		return reported
	}
	if m.ReportProblem.State != "" || !m.Managed() {
		return result.Finding{}
	}
	shape, gpus := instance.ShapeNamed(m.Shape), len(m.Report.GPUs)
	if gpus == 0 && !shape.HasGPUs() {
		return result.Finding{}
	}
	found := offered.Judge(offered.Machine{GPUs: gpus, AMD: shape.GPUVendor == "amd"}, offered.Node{
		Name: m.Name, Labels: m.Node.Labels,
		Capacity: amounts(m.Node.Status.Capacity), Allocatable: amounts(m.Node.Status.Allocatable),
	})
	if found.State == result.Warning && reported.State == "" {
		found.Remedy += " If DRA offers them, upgrade okenode on this node, so that it reports " + offered.Check + "."
	}
	return found
}

func amounts(resources corev1.ResourceList) map[string]int64 {
	all := map[string]int64{}
	for name, quantity := range resources {
		all[string(name)] = quantity.Value()
	}
	return all
}
