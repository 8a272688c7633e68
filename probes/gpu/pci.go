package gpu

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"okenode/probes/host"
)

const pciDir = "/sys/bus/pci/devices"

// Device is a GPU on the PCI bus.
type Device struct {
	Address string
	NVIDIA  bool
	// Lost is set for one that sysfs still lists but that no longer answers on the bus.
	Lost bool
}

// OnBus lists the NVIDIA and AMD GPUs, leaving out NVSwitches, audio and virtual functions.
func OnBus(h *host.Host) ([]Device, error) { return onBus(h, map[string]bool{}) }

// onBus notes other vendors' functions in foreign and does not read them again: a big machine has hundreds.
func onBus(h *host.Host, foreign map[string]bool) ([]Device, error) {
	addresses, err := h.ListExisting(pciDir)
	if err != nil {
		return nil, fmt.Errorf("cannot read the PCI bus: %w", err)
	}
	var devices []Device
	for _, address := range addresses {
		if foreign[address] {
			continue
		}
		dir := pciDir + "/" + address
		vendor := strings.ToLower(h.Text(dir + "/vendor"))
		if vendor != "0x10de" && vendor != "0x1002" {
			foreign[address] = vendor != "" && vendor != "0xffff"
			continue
		}
		// Display controllers, and the processing accelerators that AMD's Instinct GPUs are.
		class := h.Text(dir + "/class")
		if (strings.HasPrefix(class, "0x03") || strings.HasPrefix(class, "0x1200")) && !h.Exists(dir+"/physfn") {
			devices = append(devices, Device{Address: address, NVIDIA: vendor == "0x10de", Lost: readsAllOnes(h, dir)})
		}
	}
	return devices, nil
}

func hasNVSwitch(h *host.Host) bool {
	return slices.ContainsFunc(h.Glob(pciDir+"/*"), func(dir string) bool {
		return strings.HasPrefix(h.Text(dir+"/class"), "0x0680") && h.Text(dir+"/vendor") == "0x10de"
	})
}

var allOnesQuery = host.Query[bool]{ID: "pci.reads-all-ones"}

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
