// Command okenode-nvml prints one NVML sample as JSON and exits. It is a program of its own
// because an NVML call can hang or end the process, and an open handle blocks a GPU reset.
// Its one argument, if any, is the library to load in place of the system's.
package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"okenode/probes/gpu/sample"
)

func main() {
	var options []nvml.LibraryOption
	if len(os.Args) > 1 {
		options = append(options, nvml.WithLibraryPath(os.Args[1]))
	}
	if err := json.NewEncoder(os.Stdout).Encode(take(nvml.New(options...))); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func take(lib nvml.Interface) sample.Sample {
	if ret := lib.Init(); ret != nvml.SUCCESS {
		return sample.Sample{Code: sample.Code(ret)}
	}
	defer lib.Shutdown() //nolint:errcheck // the process ends anyway

	symbols := map[string]bool{}
	has := func(symbol string) bool {
		if _, looked := symbols[symbol]; !looked {
			symbols[symbol] = lib.Extensions().LookupSymbol(symbol) == nil
		}
		return symbols[symbol]
	}
	count, ret := lib.DeviceGetCount()
	s := sample.Sample{Code: sample.Code(ret)}
	if has("nvmlSystemGetDriverVersion") {
		s.Driver, _ = lib.SystemGetDriverVersion()
	}
	for i := range count {
		var pci nvml.PciInfo
		handle, ret := lib.DeviceGetHandleByIndex(i)
		if ret == nvml.SUCCESS {
			pci, ret = handle.GetPciInfo()
		}
		g := sample.GPU{Code: sample.Code(ret)}
		if ret == nvml.SUCCESS {
			g = (&device{Device: handle, has: has}).sample()
			g.Address = fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
		}
		s.GPUs = append(s.GPUs, g)
	}
	return s
}
