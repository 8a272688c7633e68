// Package offered is the gpu.offered check: the Node offers the scheduler the GPUs that the machine has.
// It only judges, so that the daemon and the kubectl plugin can share it.
package offered

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"okenode/probes/result"
)

// Check is the check's name.
const Check = "gpu.offered"

// okePluginOffLabel keeps the device plugin of OKE's add-on off a node.
const okePluginOffLabel = "oci.oraclecloud.com/disable-gpu-device-plugin"

var (
	// gpuResource matches whole GPUs, MIG devices, either of them shared, and AMD's partitions.
	// It is no plain prefix, as network adapters are offered under nvidia.com too.
	gpuResource = regexp.MustCompile(`^(nvidia\.com/(gpu([.-].+)?|mig-.+)|amd\.com/(gpu|[a-z]px_nps\d+))$`)
	migCount    = regexp.MustCompile(`^nvidia\.com/mig-.+\.count$`)
)

// Machine is the hardware.
type Machine struct {
	GPUs int
	AMD  bool
}

// Node is what the scheduler sees of the machine.
type Node struct {
	Name   string
	Labels map[string]string
	// Capacity and Allocatable are by resource name. They differ by the devices that a plugin calls unhealthy.
	Capacity, Allocatable map[string]int64
	// DRADevices counts the GPUs and MIG devices in the Node's ResourceSlices.
	DRADevices int64
	// DRAUnread says why the ResourceSlices could not be counted, if they could not.
	DRAUnread string
}

// Judge can only warn: a device plugin is the cluster's to run, and a cordon would not bring it back.
func Judge(m Machine, n Node) result.Finding {
	offered, registered := n.DRADevices, n.DRADevices
	var sources []string
	for _, name := range slices.Sorted(maps.Keys(n.Allocatable)) {
		// Kubelet keeps the resources of an earlier MIG layout, with nothing allocatable.
		if count := n.Allocatable[name]; count > 0 && gpuResource.MatchString(name) {
			offered += count
			registered += max(count, n.Capacity[name])
			sources = append(sources, fmt.Sprint(count, " ", name))
		}
	}
	if n.DRADevices > 0 {
		sources = append(sources, fmt.Sprint(n.DRADevices, " devices through DRA"))
	}
	offers := strings.Join(sources, ", ")
	unread := ""
	if n.DRAUnread != "" {
		unread = " (its ResourceSlices were not counted: " + n.DRAUnread + ")"
	}
	expected := max(registered, expectedDevices(m, n.Labels))
	switch {
	case offered == 0:
		return result.Warning.
			Because(ReasonNoGPUsOffered, "the Node offers pods none of the machine's GPUs%s", unread).
			Fix("Find the device plugin or DRA driver in `kubectl get pods -A --field-selector spec.nodeName=%s`. "+
				"It must tolerate the taint %s and select this Node's labels. %s", n.Name, m.taint(), addOnAdvice(m, n))
	case offered < expected:
		return result.Warning.
			Because(ReasonTooFewGPUsOffered, "the Node offers %s, and should offer %d%s", offers, expected, unread)
	case n.DRADevices > 0:
		return result.OK.Because(ReasonOfferedThroughDRA, "the Node offers %s", offers)
	}
	return result.OK.Say("the Node offers %s", offers)
}

// OffersNone reports whether the finding is that of a Node without a single GPU on offer.
func OffersNone(f result.Finding) bool { return f.Is(ReasonNoGPUsOffered) }

// ThroughDRA reports whether the finding passes on ResourceSlices, which the Node itself does not show.
func ThroughDRA(f result.Finding) bool { return f.Is(ReasonOfferedThroughDRA) }

// expectedDevices returns the least that the Node should offer. The hardware labels, okenode's or GPU Feature
// Discovery's, say into how many devices MIG has divided the GPUs.
func expectedDevices(m Machine, labels map[string]string) int64 {
	var instances int64
	for key, value := range labels {
		if count, err := strconv.ParseInt(value, 10, 16); err == nil && migCount.MatchString(key) {
			instances += count
		}
	}
	if instances > 0 {
		return instances
	}
	if count, err := strconv.ParseInt(labels["nvidia.com/gpu.count"], 10, 16); err == nil {
		return count
	}
	return int64(m.GPUs)
}

func (m Machine) taint() string {
	if m.AMD {
		return "amd.com/gpu"
	}
	return "nvidia.com/gpu"
}

// addOnAdvice says what it takes for OKE's own device plugin to serve the node.
func addOnAdvice(m Machine, n Node) string {
	addOn := "OKE's NvidiaGpuPlugin add-on"
	if m.AMD {
		addOn = "OKE's AMD device plugin"
	}
	switch {
	case n.Labels[okePluginOffLabel] == "true":
		return "The label " + okePluginOffLabel + " keeps " + addOn + " off this node, so install another."
	case m.AMD:
		return "Enable " + addOn + ", or install AMD's."
	}
	return addOn + " and NVIDIA's stock values need runtime.nvidia: default. Safer: label the Node " +
		okePluginOffLabel + "=true, and install NVIDIA's plugin with the files in /usr/share/okenode/gpu."
}
