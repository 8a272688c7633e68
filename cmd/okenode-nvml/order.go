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

// carryOut ends no work: the driver refuses to destroy an instance, or to change a mode, that is in use.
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
		wanted := nvml.DEVICE_MIG_DISABLE
		if order.Enabled {
			wanted = nvml.DEVICE_MIG_ENABLE
		}
		// Whether it has taken effect is read back. A GPU that is in use is left to the caller's reset.
		if _, ret := dev.SetMigMode(wanted); ret != nvml.SUCCESS && ret != nvml.ERROR_IN_USE && ret != nvml.ERROR_RESET_REQUIRED {
			return refused(ret, "set the MIG mode")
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

func (d *device) clear() error {
	profiles, ret := d.profiles()
	if ret != nvml.SUCCESS {
		return refused(ret, "list the profiles")
	}
	instances, ret := d.instances(profiles)
	for _, i := range instances {
		for _, compute := range i.compute {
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
		handle, ret := d.CreateGpuInstanceWithPlacement(&p.info, &nvml.GpuInstancePlacement{Start: uint32(i.Start), Size: uint32(p.Size)})
		if ret != nvml.SUCCESS {
			return refused(ret, "create an instance of %s", p.Name)
		}
		for _, share := range i.Compute {
			// Of two kinds with as many slices, the smaller leaves multiprocessors idle.
			var best nvml.ComputeInstanceProfileInfo
			for _, kind := range computeProfiles(handle) {
				if int(kind.SliceCount) == share && kind.MultiprocessorCount >= best.MultiprocessorCount && (len(i.Compute) == 1 || best.SliceCount == 0) {
					best = kind
				}
			}
			ret := nvml.ERROR_NOT_SUPPORTED
			if best.SliceCount > 0 {
				_, ret = handle.CreateComputeInstance(&best)
			}
			if ret != nvml.SUCCESS {
				return refused(ret, "create a compute instance of %dc.%s", share, p.Name)
			}
		}
	}
	return nil
}
