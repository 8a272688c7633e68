// Package module checks that the NVIDIA kernel module is there or can be built, now and after a reboot.
package module

import (
	"bufio"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"okenode/probes/host"
)

const probeTimeout = 15 * time.Second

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
	// probeErrors says what could not be read.
	probeErrors []error
}

// Look gathers the facts. It is for machines with NVIDIA GPUs.
func Look(ctx context.Context, h *host.Host, loaded bool) Facts {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	f := Facts{loaded: loaded, running: h.Text("/proc/sys/kernel/osrelease")}
	if loaded {
		f.probeNextKernel(ctx, h)
	} else {
		f.probeObstacles(ctx, h)
	}
	return f
}

// probeNextKernel finds out whether a driver that works now would survive a reboot.
func (f *Facts) probeNextKernel(ctx context.Context, h *host.Host) {
	// The GPU Operator builds its driver at each boot. Beside a host's driver, it leaves this directory empty.
	if len(h.Glob("/run/nvidia/driver/*")) > 0 {
		return
	}
	next := NextKernel(ctx, h)
	if next == "" || next == f.running {
		return
	}
	f.next = next
	if f.running == "" {
		f.addErrors(errNoRelease)
		return
	}
	var err error
	f.onDisk, err = hasModule(h, next)
	f.addErrors(err)
}

// probeObstacles finds out what could keep a driver from being built or loaded.
func (f *Facts) probeObstacles(ctx context.Context, h *host.Host) {
	var bootErr, diskErr, headersErr, subscriptionErr error
	f.nouveau = h.Exists("/sys/module/nouveau")
	f.secureBoot, bootErr = secureBoot(h)
	if f.running == "" {
		f.addErrors(errNoRelease, bootErr)
		return
	}
	f.onDisk, diskErr = hasModule(h, f.running)
	if !f.onDisk {
		f.headers, headersErr = probeHeaders(ctx, h, f.running)
		if !f.headers.installed {
			f.subscription, subscriptionErr = readSubscription(h, f.running)
		}
	}
	f.addErrors(diskErr, subscriptionErr, headersErr, bootErr)
}

var errNoRelease = errors.New("the running kernel's release cannot be read")

func (f *Facts) addErrors(errs ...error) {
	for _, err := range errs {
		if err != nil {
			f.probeErrors = append(f.probeErrors, err)
		}
	}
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
	}
	if err != nil {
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
	if len(value) == 5 { // four bytes of attributes come first
		return value[4] == 1, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		isBIOS := !h.Exists("/sys/firmware/efi")
		if isBIOS || len(h.Glob(variables+"*")) > 0 { // with other variables there, this firmware has no Secure Boot
			return false, nil
		}
	}
	return false, errors.New("the state of Secure Boot cannot be read from " + variables)
}
