// Command okenode-nvml prints one NVML sample as JSON and exits. It is a program of its own
// because an NVML call can hang or end the process, and an open handle blocks a GPU reset.
package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"okenode/probes/gpu/sample"
)

func main() {
	if err := json.NewEncoder(os.Stdout).Encode(take(nvml.New())); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func take(lib nvml.Interface) sample.Sample {
	if ret := lib.Init(); ret != nvml.SUCCESS {
		return sample.Sample{Code: sample.Code(ret)}
	}
	defer lib.Shutdown() //nolint:errcheck // the process ends anyway

	// Calling a function that this driver lacks would end the process.
	optional := func(symbol string, get func() (string, nvml.Return)) string {
		if lib.Extensions().LookupSymbol(symbol) != nil {
			return ""
		}
		value, _ := get()
		return value
	}
	count, ret := lib.DeviceGetCount()
	s := sample.Sample{Code: sample.Code(ret), Driver: optional("nvmlSystemGetDriverVersion", lib.SystemGetDriverVersion)}
	for i := range count {
		var pci nvml.PciInfo
		device, ret := lib.DeviceGetHandleByIndex(i)
		if ret == nvml.SUCCESS {
			pci, ret = device.GetPciInfo()
		}
		if ret != nvml.SUCCESS {
			s.GPUs = append(s.GPUs, sample.GPU{Code: sample.Code(ret)})
			continue
		}
		s.GPUs = append(s.GPUs, sample.GPU{
			Address: fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device),
			Name:    optional("nvmlDeviceGetName", device.GetName),
			UUID:    optional("nvmlDeviceGetUUID", device.GetUUID),
			Serial:  optional("nvmlDeviceGetSerial", device.GetSerial),
		})
	}
	return s
}
