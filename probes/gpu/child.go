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
	"okenode/probes/result"
)

// The daemon creates the locks.
const (
	// LockPath is held by the NVML child, so that the daemon, its successor and `okenode check` never have two between them.
	LockPath = host.RunDir + "/nvml.lock"
	// SiteLockPath is shared by the site's checks of the GPUs, so that a pause can wait for them.
	SiteLockPath = host.RunDir + "/site.lock"
)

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

// Lock waits for one of the locks, as syscall.LOCK_EX or LOCK_SH. It returns no file where no daemon has run.
func Lock(ctx context.Context, h *host.Host, path string, how int) ([]*os.File, error) {
	lock, err := os.Open(h.Path(path))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, result.Unknown.Because("CannotProbe", "only root may ask the GPUs beside the daemon").Fix("Run it with sudo, or see `okenode status`.").Err()
	}
	for syscall.Flock(int(lock.Fd()), how|syscall.LOCK_NB) != nil {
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
	lock, err := Lock(ctx, p.Host, LockPath, syscall.LOCK_EX)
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
	p.child.Env = []string{"GOMAXPROCS=1"} // or its runtime prepares for every core first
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
