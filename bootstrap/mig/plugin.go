package mig

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/gpu"
	"okenode/probes/gpu/cdi"
	"okenode/probes/gpu/layout"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// checkpointPath is where kubelet notes the devices that a plugin has last offered.
	checkpointPath = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
	// pluginWait ends the wait for a plugin that refuses the layout, or whose pod we do not know.
	pluginWait = 2 * time.Minute
)

// IsGPU reports whether a resource is a whole NVIDIA GPU, a share of one or a MIG device.
func IsGPU(resource string) bool {
	return strings.HasPrefix(resource, gpu.NVIDIA) || strings.HasPrefix(resource, "nvidia.com/mig-")
}

// restartEnumerators deletes the pods that list the GPUs when they start, so that they list them again.
func (s *Step) restartEnumerators(ctx context.Context, sit *situation) error {
	if sit.labels == nil {
		kubelet, _ := s.Kubelet.Host.Unit(ctx, "kubelet.service")
		if !s.inGate() && kubelet.State == "active" {
			return sit.nodeErr
		}
		return nil
	}
	pods, err := s.Cluster.Pods(ctx)
	for _, pod := range pods {
		if pod.enumerates() {
			_ = s.Cluster.Delete(ctx, pod) // a refusal must not keep the others paused, and shows as a late plugin
		}
	}
	return err
}

// offered returns the UUID behind each device that a plugin has offered, and when kubelet recorded them.
func offered(h *host.Host) (uuids []string, at time.Time) {
	var checkpoint struct {
		Data struct{ RegisteredDevices map[string][]string }
	}
	info, err := os.Stat(h.Path(checkpointPath))
	if err != nil || json.Unmarshal([]byte(h.Text(checkpointPath)), &checkpoint) != nil {
		return nil, at
	}
	for resource, ids := range checkpoint.Data.RegisteredDevices {
		for _, id := range ids {
			uuid, _, _ := strings.Cut(id, "::") // a shared GPU's replica number follows
			if IsGPU(resource) {
				uuids = append(uuids, uuid)
			}
		}
	}
	return uuids, info.ModTime()
}

// awaitPlugin keeps the cordon on until the scheduler counts the new devices. A pod that landed
// sooner would be given one that is gone, or be turned away by kubelet for good.
func (s *Step) awaitPlugin(ctx context.Context, h *host.Host, sit *situation, restarted time.Time) {
	offeredBefore, _ := offered(h)
	hasPlugin := sit.labels != nil && len(offeredBefore) > 0
	if !hasPlugin || len(cdi.Names(sit.now)) == 0 {
		return
	}
	if !waitUntil(ctx, pluginWait, poll, func() bool { return s.offersNewDevices(ctx, h, sit, restarted) }) {
		s.pluginLateSince = restarted
	}
}

// offersNewDevices reports whether a plugin has registered since the given time, with only devices that exist,
// and the Node counts them.
func (s *Step) offersNewDevices(ctx context.Context, h *host.Host, sit *situation, since time.Time) bool {
	uuids, recorded := offered(h)
	if len(uuids) == 0 || recorded.Before(since) {
		return false
	}
	existing := slices.Collect(maps.Values(cdi.Names(sit.now)))
	for _, uuid := range uuids {
		if !slices.Contains(existing, uuid) {
			return false
		}
	}
	allocatable, _ := s.Cluster.Allocatable(ctx)
	return allocatable == len(uuids)
}

func (s *Step) warnOfLatePlugin(ctx context.Context, h *host.Host, plan *step.Plan, sit *situation) {
	awaited := !s.pluginLateSince.IsZero() && len(cdi.Names(sit.now)) > 0
	if !awaited || s.offersNewDevices(ctx, h, sit, s.pluginLateSince) {
		s.pluginLateSince = time.Time{}
		return
	}
	plan.Finding = result.Warning.Because(layout.ReasonDevicesNotOffered,
		"%s, and the device plugin does not offer these devices", plan.Message)
}
