package main

import (
	nvlib "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"okenode/probes/gpu/sample"
)

// profile and instance add NVML's handles. Their functions came with MIG itself, so one guard covers them all.
type profile struct {
	sample.Profile
	info nvml.GpuInstanceProfileInfo
}

type instance struct {
	sample.Instance
	handle         nvml.GpuInstance
	computeHandles []nvml.ComputeInstance
}

func (d *device) migMode() (current sample.Answer[bool], afterReset bool) {
	current = ask(d, "GetMigMode", func() (bool, nvml.Return) {
		now, pending, ret := d.GetMigMode()
		afterReset = ret == nvml.SUCCESS && pending == nvml.DEVICE_MIG_ENABLE
		return now == nvml.DEVICE_MIG_ENABLE, ret
	})
	return current, afterReset
}

// mig adds the profiles and instances. Only root may list instances, so a failure here is no fault of the GPU.
func (d *device) mig(g *sample.GPU, evenIfOff bool) {
	wanted := g.MIG.Value || evenIfOff
	if !g.MIG.Known() || !wanted {
		return
	}
	profiles := ask(d, "GetGpuInstanceProfileInfo", d.profiles)
	for _, p := range profiles.Value {
		g.Profiles = append(g.Profiles, p.Profile)
	}
	if !g.MIG.Value {
		return
	}
	g.MIGDevices = ask(d, "GetMigDeviceHandleByIndex", d.migDevices)
	if !profiles.Known() {
		g.Instances.Code = profiles.Code
		return
	}
	instances, ret := d.instances(profiles.Value)
	g.Instances.Code = sample.Code(ret)
	for _, i := range instances {
		g.Instances.Value = append(g.Instances.Value, i.Instance)
	}
}

func (d *device) profiles() (profiles []profile, _ nvml.Return) {
	memory, ret := d.GetMemoryInfo()
	if ret != nvml.SUCCESS {
		return nil, ret
	}
	for index := range nvml.GPU_INSTANCE_PROFILE_COUNT {
		info, ret := d.GetGpuInstanceProfileInfo(index)
		if sample.Code(ret).Inapplicable() {
			continue
		}
		if ret != nvml.SUCCESS {
			return nil, ret
		}
		if info.InstanceCount == 0 {
			continue
		}
		named, err := nvlib.New(d.driver).
			NewMigProfile(index, nvml.COMPUTE_INSTANCE_PROFILE_1_SLICE, 0, info.MemorySizeMB, memory.Total)
		if err != nil {
			continue // NVIDIA's own tools have no name for it either
		}
		whole := named.GetInfo()
		whole.C = whole.G // so that it is named 3g.40gb, and not 1c.3g.40gb
		p := profile{info: info, Profile: sample.Profile{
			Name:      whole.String(),
			Slices:    int(info.SliceCount),
			Max:       int(info.InstanceCount),
			MemoryMiB: info.MemorySizeMB,
		}}
		placements, ret := d.GetGpuInstancePossiblePlacements(&info)
		if ret != nvml.SUCCESS {
			return nil, ret
		}
		for _, at := range placements {
			p.Size = int(at.Size)
			p.Starts = append(p.Starts, int(at.Start))
		}
		profiles = append(profiles, p)
	}
	return profiles, nvml.SUCCESS
}

func (d *device) instances(profiles []profile) (instances []instance, _ nvml.Return) {
	for _, p := range profiles {
		handles, ret := d.GetGpuInstances(&p.info)
		if ret != nvml.SUCCESS {
			return nil, ret
		}
		for _, handle := range handles {
			info, ret := handle.GetInfo()
			if ret != nvml.SUCCESS {
				return nil, ret
			}
			i := instance{Instance: sample.Instance{Profile: p.Name, Start: int(info.Placement.Start)}, handle: handle}
			for _, kind := range computeProfiles(handle) {
				found, ret := handle.GetComputeInstances(&kind)
				if ret != nvml.SUCCESS {
					return nil, ret
				}
				for _, compute := range found {
					i.Compute = append(i.Compute, int(kind.SliceCount))
					i.computeHandles = append(i.computeHandles, compute)
				}
			}
			instances = append(instances, i)
		}
	}
	return instances, nvml.SUCCESS
}

func computeProfiles(handle nvml.GpuInstance) (kinds []nvml.ComputeInstanceProfileInfo) {
	for index := range nvml.COMPUTE_INSTANCE_PROFILE_COUNT {
		kind, ret := handle.GetComputeInstanceProfileInfo(index, nvml.COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED)
		if ret == nvml.SUCCESS && kind.InstanceCount > 0 {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

func (d *device) migDevices() (map[int]string, nvml.Return) {
	uuids := map[int]string{}
	count, ret := d.GetMaxMigDeviceCount()
	if ret != nvml.SUCCESS {
		return nil, ret
	}
	for i := range count {
		handle, ret := d.GetMigDeviceHandleByIndex(i)
		if ret == nvml.ERROR_NOT_FOUND || ret == nvml.ERROR_INVALID_ARGUMENT { // no device has this index
			continue
		}
		if ret == nvml.SUCCESS {
			uuids[i], ret = handle.GetUUID()
		}
		if ret != nvml.SUCCESS {
			return nil, ret
		}
	}
	return uuids, nvml.SUCCESS
}
