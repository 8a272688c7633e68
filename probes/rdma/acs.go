package rdma

import (
	"encoding/binary"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"okenode/probes/check"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/result"
)

// ACSCheck declares rdma.acs.
var ACSCheck = check.Check[*Facts]{
	Name:      "rdma.acs",
	Summary:   "No PCIe bridge sends the traffic between a GPU and its port through the CPU.",
	Reasons:   []result.Reason{ReasonACSEnabled},
	OnlyWarns: true,
	Judge:     ACS,
}

// ACS is the rdma.acs check: no bridge sends traffic between a GPU and its port through the CPU.
func ACS(f *Facts) result.Finding {
	switch {
	case !f.hasFabric():
		return f.withoutPorts()
	case needsACS(f.shape.Name):
		return result.Skipped.Because(result.ReasonNotSupported, "virtual machines, Grace and ConnectX-8 need ACS")
	case len(f.bridges) == 0:
		return result.Skipped.Because(result.ReasonNotSupported, "no GPU shares a PCIe switch with a port")
	case len(f.redirecting) > 0:
		return result.Warning.Because(ReasonACSEnabled,
			"%d bridges between GPUs and ports redirect to the CPU, such as %s", len(f.redirecting), f.redirecting[0])
	case len(f.unreadable) > 0:
		return result.Unknown.Because(result.ReasonCannotProbe,
			"cannot read the configuration of the bridge %s; only root can", f.unreadable[0])
	}
	return result.OK.Say("no bridge between a GPU and a port redirects")
}

func needsACS(shape string) bool {
	shape = strings.ToUpper(shape)
	isVM := strings.HasPrefix(shape, "VM.")
	hasGraceOrConnectX8 := strings.Contains(shape, ".GB") || strings.Contains(shape, ".B300")
	return isVM || hasGraceOrConnectX8
}

// bridgesBetween lists the bridges on the way from each GPU to each port under the same PCIe switch.
func bridgesBetween(h *host.Host, ports []port) []string {
	var portChains [][]string
	for _, p := range ports {
		portChains = append(portChains, bridgesAbove(h, p.address))
	}
	var bridges []string
	gpus, _ := gpu.OnBus(h) // gpu.driver reports a bus that cannot be read
	for _, g := range gpus {
		gpuChain := bridgesAbove(h, g.Address)
		for _, portChain := range portChains {
			if shared := commonPrefix(gpuChain, portChain); shared > 0 {
				bridges = slices.Concat(bridges, gpuChain[shared:], portChain[shared:])
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(bridges)))
}

var bridgesQuery = host.Query[[]string]{ID: "pci.bridges-above"}

// bridgesAbove returns the bridges from the root port down to a PCI device.
func bridgesAbove(h *host.Host, address string) []string {
	notADevice := func(name string) bool { return strings.Count(name, ":") != 2 }
	chain, _ := bridgesQuery.Get(h, address, func(h *host.Host) ([]string, error) {
		dir, err := filepath.EvalSymlinks(h.Path(pciDir + "/" + address))
		return slices.DeleteFunc(strings.Split(path.Dir(dir), "/"), notADevice), err
	})
	return chain
}

func commonPrefix(a, b []string) int {
	length := 0
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

// redirects walks a bridge's extended capabilities to its ACS control word.
func redirects(config string) (bool, error) {
	const (
		firstExtendedCapability     = 0x100
		maxCapabilities             = 64 // a broken device's list may loop
		acsCapabilityID             = 0x000d
		controlOffset               = 6
		requestOrCompletionRedirect = 0b1100
	)
	f, err := os.Open(config)
	if err != nil {
		return false, err
	}
	defer f.Close()
	var capability [8]byte
	offset := int64(firstExtendedCapability)
	for hops := 0; offset >= firstExtendedCapability && hops < maxCapabilities; hops++ {
		if _, err := f.ReadAt(capability[:], offset); err != nil { // only root gets past the first 64 bytes
			return false, err
		}
		header := binary.LittleEndian.Uint32(capability[:])
		if header&0xffff == acsCapabilityID {
			return capability[controlOffset]&requestOrCompletionRedirect != 0, nil
		}
		offset = int64(header >> 20)
	}
	return false, nil
}
