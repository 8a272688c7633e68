package gpu

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"okenode/probes/gpu/sample"
	"okenode/probes/host"
)

// LockPath is held by the NVML child, so that the daemon, its successor and `okenode check`
// never have two between them. The daemon creates it.
const LockPath = host.RunDir + "/nvml.lock"

const installedChild = "/usr/libexec/okenode/okenode-nvml"

func childPath() string {
	if self, err := os.Executable(); err == nil {
		if beside, err := exec.LookPath(filepath.Join(filepath.Dir(self), "okenode-nvml")); err == nil {
			return beside
		}
	}
	return installedChild
}

// libraries are where the distributions put NVML.
var libraries = []string{"/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1", "/usr/lib/aarch64-linux-gnu/libnvidia-ml.so.1", "/usr/lib64/libnvidia-ml.so.1"}

// operatorLibrary returns the library in the GPU Operator's driver container, if one runs. The host's loader would never find it.
func operatorLibrary(h *host.Host) []string {
	for _, library := range libraries {
		if library = "/run/nvidia/driver" + library; h.Exists(library) {
			return []string{h.Path(library)}
		}
	}
	return nil
}

// Lock waits until no NVML child runs. It returns no file where no daemon has run.
func Lock(ctx context.Context, h *host.Host) ([]*os.File, error) {
	lock, err := os.Open(h.Path(LockPath))
	if err != nil {
		return nil, nil //nolint:nilerr // there is nobody to wait for
	}
	for syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		select {
		case <-ctx.Done():
			return nil, errors.Join(host.ErrStuck, lock.Close())
		case <-time.After(100 * time.Millisecond):
		}
	}
	return []*os.File{lock}, nil
}

// sample gives up at the deadline without waiting for the child, which may be stuck in the kernel.
func (p *Probe) sample(ctx context.Context) (s sample.Sample, err error) {
	if p.Host.Captured {
		return s, fmt.Errorf("NVML was not asked: %w", host.ErrCaptured)
	}
	if p.child.Busy() {
		return s, host.ErrStuck
	}
	ctx, cancel := context.WithTimeout(ctx, p.Settings.Timeout)
	defer cancel()
	lock, err := Lock(ctx, p.Host)
	if err != nil {
		return s, err
	}
	for _, f := range lock {
		defer f.Close()
	}
	if err := Paused(p.Host); err != nil { // it may have begun while we waited
		return s, err
	}
	if p.Program == "" {
		p.Program = childPath()
	}
	stdout, stderr, err := p.child.Run(ctx, append([]string{p.Program}, operatorLibrary(p.Host)...), lock...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		cause, _, _ := bytes.Cut(stderr, []byte("\n")) // a stack trace follows
		return s, &host.ExitError{Program: "okenode-nvml", Status: exit.Error(), Output: string(cause)}
	} else if err != nil {
		return s, fmt.Errorf("cannot run the NVML child: %w", err)
	}
	if err := json.Unmarshal(stdout, &s); err != nil {
		return s, fmt.Errorf("cannot read the NVML child's sample: %w", err)
	}
	return s, nil
}
