package host

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	// killDelay follows SIGTERM. Killing an NVML client outright has frozen GPUs.
	killDelay = 10 * time.Second
	maxOutput = 1 << 20
)

// ErrStuck is a program that has not ended by its deadline, in this run or an earlier one.
var ErrStuck = errors.New("it has not ended by its deadline")

// Child runs a program that may get stuck in the kernel, one at a time.
type Child struct {
	// exited is closed once the last one has been reaped.
	exited chan struct{}
}

// Busy reports whether the last one is still there.
func (c *Child) Busy() bool {
	select {
	case <-c.exited:
		return false
	default:
		return c.exited != nil
	}
}

// Run returns the start of the program's two outputs. When ctx ends it stops the program and what
// that started, and does not wait for them. The program inherits the files.
func (c *Child) Run(ctx context.Context, argv []string, files ...*os.File) (stdout, stderr []byte, err error) {
	if c.Busy() {
		return nil, nil, ErrStuck
	}
	var out, errOut capped
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &out, &errOut, files
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = time.Second // for the pipes, which something that it left behind may hold
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	var waitErr error
	exited := make(chan struct{})
	c.exited = exited
	go func() {
		waitErr = cmd.Wait()
		close(exited)
	}()
	select {
	case <-exited:
		if errors.Is(waitErr, exec.ErrWaitDelay) {
			waitErr = nil
		}
		return out, errOut, waitErr
	case <-ctx.Done():
	}
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) // it may have just ended
	go func() {
		select {
		case <-exited:
		case <-time.After(killDelay):
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
	}()
	return nil, nil, ErrStuck
}

// capped drops what goes past maxOutput.
type capped []byte

func (c *capped) Write(p []byte) (int, error) {
	*c = append(*c, p[:min(len(p), maxOutput-len(*c))]...)
	return len(p), nil
}
