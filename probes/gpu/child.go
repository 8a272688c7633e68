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

const (
	installedChild = "/usr/libexec/okenode/okenode-nvml"
	// killDelay follows SIGTERM. Killing an NVML client outright has frozen GPUs.
	killDelay = 10 * time.Second
)

var errStuck = errors.New("the NVIDIA driver does not answer")

// child runs okenode-nvml, one at a time.
type child struct {
	// exited is closed once the last child has been reaped.
	exited chan struct{}
}

func childPath() string {
	if self, err := os.Executable(); err == nil {
		if beside, err := exec.LookPath(filepath.Join(filepath.Dir(self), "okenode-nvml")); err == nil {
			return beside
		}
	}
	return installedChild
}

// sample gives up at the deadline without waiting for the child, which may be stuck in the kernel.
func (c *child) sample(ctx context.Context, h *host.Host, program string, timeout time.Duration) (sample.Sample, error) {
	var s sample.Sample
	if h.Captured {
		return s, fmt.Errorf("NVML was not asked: %w", host.ErrCaptured)
	}
	if c.exited != nil {
		select {
		case <-c.exited:
		default:
			return s, errStuck
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = killDelay
	if lock, err := os.Open(h.Path(LockPath)); err == nil {
		defer lock.Close()
		for syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
			select {
			case <-ctx.Done():
				return s, errStuck
			case <-time.After(100 * time.Millisecond):
			}
		}
		cmd.ExtraFiles = []*os.File{lock}
	}
	if err := cmd.Start(); err != nil {
		return s, fmt.Errorf("cannot start the NVML child: %w", err)
	}
	var waitErr error
	exited := make(chan struct{})
	c.exited = exited
	go func() {
		waitErr = cmd.Wait()
		close(exited)
	}()
	select {
	case <-ctx.Done():
		return s, errStuck
	case <-exited:
	}
	if waitErr != nil {
		return s, &host.ExitError{Program: "okenode-nvml", Status: waitErr.Error(), Output: firstLine(stderr.Bytes())}
	}
	if err := json.Unmarshal(stdout.Bytes(), &s); err != nil {
		return s, fmt.Errorf("cannot read the NVML child's sample: %w", err)
	}
	return s, nil
}

// firstLine holds a crash's cause; a stack trace follows.
func firstLine(output []byte) string {
	line, _, _ := bytes.Cut(output, []byte("\n"))
	return string(line)
}
