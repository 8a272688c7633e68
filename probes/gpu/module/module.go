// Package module tells whether the NVIDIA kernel module can be had on a machine, now and after a reboot.
package module

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"okenode/probes/host"
)

const lookTimeout = 15 * time.Second

// Facts is what Look has found.
type Facts struct {
	loaded bool
	// next is the release that a reboot would start, if that is another one and needs a module on disk.
	running, next string
	// onDisk is about the next kernel while the driver is loaded, and otherwise about the running one.
	onDisk              bool
	nouveau, secureBoot bool
	headers             headers
	// subscription is nil where none is needed, or where it cannot be read.
	subscription *subscription
	// blind holds what could not be told.
	blind []error
}

// Look gathers the facts. It is for machines with NVIDIA GPUs.
func Look(ctx context.Context, h *host.Host, loaded bool) Facts {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	f := Facts{loaded: loaded, running: h.Text("/proc/sys/kernel/osrelease")}
	if loaded {
		// The GPU Operator builds its driver at each boot. Beside a host's driver, it leaves this directory empty.
		if len(h.Glob("/run/nvidia/driver/*")) > 0 {
			return f
		}
		next := NextKernel(ctx, h)
		if next == "" || next == f.running {
			return f
		}
		f.next = next
	}
	var diskErr, bootErr, headersErr, subscriptionErr error
	if !loaded {
		f.nouveau = h.Exists("/sys/module/nouveau")
		f.secureBoot, bootErr = secureBoot(h)
	}
	if f.running == "" {
		diskErr = errors.New("the running kernel's release cannot be read")
	} else if f.onDisk, diskErr = hasModule(h, cmp.Or(f.next, f.running)); !loaded && !f.onDisk {
		if f.headers, headersErr = lookAtHeaders(ctx, h, f.running); !f.headers.installed {
			f.subscription, subscriptionErr = lookAtSubscription(h, f.running)
		}
	}
	for _, err := range []error{diskErr, subscriptionErr, headersErr, bootErr} {
		if err != nil {
			f.blind = append(f.blind, err)
		}
	}
	return f
}

// NextKernel returns the release that a reboot would start, or "". Ubuntu links to it, and Oracle Linux has grubby.
func NextKernel(ctx context.Context, h *host.Host) string {
	image := h.Link("/boot/vmlinuz")
	if image == "" {
		image, _ = h.Run(ctx, "grubby", "--default-kernel")
	}
	_, release, _ := strings.Cut(strings.TrimSpace(image), "vmlinuz-")
	return release
}

var installedQuery = host.Query[bool]{ID: "gpu.module-installed"}

// hasModule reports whether modprobe would find the driver for a kernel.
func hasModule(h *host.Host, release string) (bool, error) {
	return installedQuery.Get(h, release, func(h *host.Host) (bool, error) { return inModuleIndex(h, release) })
}

func inModuleIndex(h *host.Host, release string) (bool, error) {
	index, err := os.Open(h.Path("/lib/modules/" + release + "/modules.dep"))
	if errors.Is(err, fs.ErrNotExist) && !h.Offline() { // a capture may just have left it out
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer index.Close()
	lines := bufio.NewScanner(index)
	for lines.Scan() {
		file, _, _ := strings.Cut(lines.Text(), ":")
		if name, _, _ := strings.Cut(path.Base(file), ".ko"); name == "nvidia" || name == "nvidia-current" {
			return true, nil
		}
	}
	return false, lines.Err()
}

func secureBoot(h *host.Host) (bool, error) {
	const variables = "/sys/firmware/efi/efivars/"
	value, err := h.Read(variables + "SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c")
	switch {
	case len(value) == 5: // four bytes of attributes come first
		return value[4] == 1, nil
	case errors.Is(err, fs.ErrNotExist) && (!h.Exists("/sys/firmware/efi") || len(h.Glob(variables+"*")) > 0):
		return false, nil // a BIOS, or firmware without Secure Boot
	}
	return false, errors.New("the state of Secure Boot cannot be read from " + variables)
}
