package gpu

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"okenode/probes/host"
)

const (
	pciDir = "/sys/bus/pci/devices"

	vendorNVIDIA = "0x10de"
	vendorAMD    = "0x1002"
	// vendorNone is what a device that does not answer reads as.
	vendorNone = "0xffff"

	// These are how a class starts. AMD's Instinct GPUs are accelerators, and NVSwitches are bridges.
	classDisplay     = "0x03"
	classAccelerator = "0x1200"
	classOtherBridge = "0x0680"
)

// Device is a GPU on the PCI bus.
type Device struct {
	Address string
	NVIDIA  bool
	// Lost is set for one that sysfs still lists but that no longer answers on the bus.
	Lost bool
}

// OnBus lists the NVIDIA and AMD GPUs, leaving out NVSwitches, audio and virtual functions.
func OnBus(h *host.Host) ([]Device, error) { return onBus(h, map[string]bool{}) }

// onBus adds to otherVendors, and skips what is in it: a big machine has hundreds of such PCI functions.
func onBus(h *host.Host, otherVendors map[string]bool) ([]Device, error) {
	addresses, err := h.ListExisting(pciDir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the PCI bus: %w", err)
	}
	var devices []Device
	for _, address := range addresses {
		if otherVendors[address] {
			continue
		}
		dir := pciDir + "/" + address
		vendor := strings.ToLower(h.Text(dir + "/vendor"))
		if vendor != vendorNVIDIA && vendor != vendorAMD {
			otherVendors[address] = vendor != "" && vendor != vendorNone
			continue
		}
		class := h.Text(dir + "/class")
		isGPU := strings.HasPrefix(class, classDisplay) || strings.HasPrefix(class, classAccelerator)
		if !isGPU || h.Exists(dir+"/physfn") { // only a virtual function has that link
			continue
		}
		devices = append(devices, Device{Address: address, NVIDIA: vendor == vendorNVIDIA, Lost: readsAllOnes(h, dir)})
	}
	return devices, nil
}

func hasNVIDIA(bus []Device) bool {
	return slices.ContainsFunc(bus, func(d Device) bool { return d.NVIDIA })
}

func hasNVSwitch(h *host.Host) bool {
	return slices.ContainsFunc(h.Glob(pciDir+"/*"), func(dir string) bool {
		return strings.HasPrefix(h.Text(dir+"/class"), classOtherBridge) && h.Text(dir+"/vendor") == vendorNVIDIA
	})
}

var allOnesQuery = host.Query[bool]{ID: "pci.reads-all-ones"}

// readsAllOnes reports whether the device's config space reads as that of one that has fallen off the bus.
func readsAllOnes(h *host.Host, dir string) bool {
	ones, _ := allOnesQuery.Get(h, dir, func(h *host.Host) (bool, error) {
		f, err := os.Open(h.Path(dir + "/config"))
		if err != nil {
			return false, err
		}
		defer f.Close()
		var vendor [2]byte
		_, err = f.Read(vendor[:])
		return vendor == [2]byte{0xff, 0xff}, err
	})
	return ones
}
