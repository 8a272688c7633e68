package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"okenode/probes/gpu/sample"
)

func refused(ret nvml.Return, action string, args ...any) error {
	if ret == nvml.SUCCESS {
		return nil
	}
	return fmt.Errorf("cannot %s: %w (NVML code %d)", fmt.Sprintf(action, args...), ret, int(ret))
}

func (d driver) find(wanted string) (*device, error) {
	count, _ := d.DeviceGetCount()
	for i := range count {
		if dev, pci, ret := d.device(i); ret == nvml.SUCCESS && address(pci) == wanted {
			return dev, nil
		}
	}
	return nil, errors.New("it does not answer")
}

// carryOut never kills a job: the driver refuses to destroy an instance, or to change a mode, that is in use.
func (d driver) carryOut(order sample.Order) error {
	dev, err := d.find(order.Address)
	if err != nil {
		return err
	}
	mode, afterReset := dev.migMode()
	if !mode.Known() {
		return refused(nvml.Return(mode.Code), "read the MIG mode")
	}
	if mode.Value {
		if err := dev.clear(); err != nil {
			return err
		}
	}
	if mode.Value != order.Enabled || afterReset != order.Enabled {
		if err := dev.setMode(order.Enabled); err != nil {
			return err
		}
		if dev, err = d.find(order.Address); err != nil { // handles change with the mode
			return err
		}
		mode, _ = dev.migMode()
	}
	if !mode.Value || !order.Enabled {
		return nil
	}
	return dev.create(order.Instances)
}

// setMode succeeds also if the mode is only pending: the caller reads it back, and resets a GPU that needs it.
func (d *device) setMode(enabled bool) error {
	mode := nvml.DEVICE_MIG_DISABLE
	if enabled {
		mode = nvml.DEVICE_MIG_ENABLE
	}
	_, ret := d.SetMigMode(mode)
	if ret == nvml.ERROR_IN_USE || ret == nvml.ERROR_RESET_REQUIRED {
		return nil
	}
	return refused(ret, "set the MIG mode")
}

// clear destroys all of the GPU's instances.
func (d *device) clear() error {
	profiles, ret := d.profiles()
	if ret != nvml.SUCCESS {
		return refused(ret, "list the profiles")
	}
	instances, ret := d.instances(profiles)
	for _, i := range instances {
		for _, compute := range i.computeHandles {
			if err := refused(compute.Destroy(), "destroy a compute instance of %s", i.Profile); err != nil {
				return err
			}
		}
		if err := refused(i.handle.Destroy(), "destroy an instance of %s", i.Profile); err != nil {
			return err
		}
	}
	return refused(ret, "list the instances")
}

func (d *device) create(instances []sample.Instance) error {
	profiles, ret := d.profiles()
	if ret != nvml.SUCCESS {
		return refused(ret, "list the profiles")
	}
	for _, i := range instances {
		at := slices.IndexFunc(profiles, func(p profile) bool { return p.Name == i.Profile })
		if at < 0 {
			return fmt.Errorf("it has no profile %s", i.Profile)
		}
		p := profiles[at]
		placement := nvml.GpuInstancePlacement{Start: uint32(i.Start), Size: uint32(p.Size)}
		handle, ret := d.CreateGpuInstanceWithPlacement(&p.info, &placement)
		if ret != nvml.SUCCESS {
			return refused(ret, "create an instance of %s", p.Name)
		}
		for _, sliceCount := range i.Compute {
			ret := createCompute(handle, sliceCount, len(i.Compute) == 1)
			if ret != nvml.SUCCESS {
				return refused(ret, "create a compute instance of %dc.%s", sliceCount, p.Name)
			}
		}
	}
	return nil
}

// createCompute adds a compute instance to a GPU instance. Two profiles can have the same number of slices.
// A compute instance that is alone takes the larger, which leaves no multiprocessor idle; others take the first.
func createCompute(handle nvml.GpuInstance, sliceCount int, alone bool) nvml.Return {
	var best *nvml.ComputeInstanceProfileInfo
	for _, kind := range computeProfiles(handle) {
		if int(kind.SliceCount) != sliceCount {
			continue
		}
		if best == nil {
			best = &kind
		} else if alone && kind.MultiprocessorCount >= best.MultiprocessorCount {
			best = &kind
		}
	}
	if best == nil {
		return nvml.ERROR_NOT_SUPPORTED
	}
	_, ret := handle.CreateComputeInstance(best)
	return ret
}
