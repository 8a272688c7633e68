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

func (s *Step) restartEnumerators(ctx context.Context, o *outlook) error {
	if o.labels == nil {
		if kubelet, _ := s.Kubelet.Host.Unit(ctx, "kubelet.service"); s.Cluster != nil && kubelet.State == "active" {
			return o.away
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

// offered returns the UUID behind each of those devices, and when kubelet wrote them down.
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
			if uuid, _, _ := strings.Cut(id, "::"); IsGPU(resource) { // a share's number follows
				uuids = append(uuids, uuid)
			}
		}
	}
	return uuids, info.ModTime()
}

// awaitPlugin keeps the cordon on until the scheduler counts the new devices. A pod that landed
// sooner would be given one that is gone, or be turned away by kubelet for good.
func (s *Step) awaitPlugin(ctx context.Context, h *host.Host, o *outlook, restarted time.Time) {
	if before, _ := offered(h); o.labels == nil || len(before) == 0 || len(cdi.Names(o.now)) == 0 {
		return
	}
	if !until(ctx, pluginWait, poll, func() bool { return s.offersAnew(ctx, h, o, restarted) }) {
		s.lateSince = restarted
	}
}

func (s *Step) offersAnew(ctx context.Context, h *host.Host, o *outlook, since time.Time) bool {
	devices := slices.Collect(maps.Values(cdi.Names(o.now)))
	uuids, at := offered(h)
	if len(uuids) == 0 || at.Before(since) || slices.ContainsFunc(uuids, func(uuid string) bool { return !slices.Contains(devices, uuid) }) {
		return false
	}
	allocatable, _ := s.Cluster.Allocatable(ctx)
	return allocatable == len(uuids)
}

func (s *Step) noteLatePlugin(ctx context.Context, h *host.Host, plan *step.Plan, o *outlook) {
	if s.lateSince.IsZero() || len(cdi.Names(o.now)) == 0 || s.offersAnew(ctx, h, o, s.lateSince) {
		s.lateSince = time.Time{}
		return
	}
	plan.Finding = result.Warning.Because(ReasonDevicesNotOffered, "%s, and the device plugin does not offer these devices", plan.Message).
		Fix("Delete the plugin's pod on this node, and read its log: its MIG strategy may refuse the layout.")
}
