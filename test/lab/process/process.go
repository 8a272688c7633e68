// Package process runs the tests' servers and tools as children that die with their parent.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// Server is a long-running child.
type Server struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs a program in dir and appends its output to dir/PROGRAM.log.
func Start(dir, program string, args ...string) (*Server, error) {
	s := &Server{
		cmd:    exec.Command(program, args...),
		log:    filepath.Join(dir, filepath.Base(program)+".log"),
		exited: make(chan struct{}),
	}
	log, err := os.OpenFile(s.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	s.cmd.Dir, s.cmd.Stdout, s.cmd.Stderr = dir, log, log
	// Its own group keeps Ctrl-C from ending it before the parent has cleaned up.
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}

	started := make(chan error)
	go func() {
		defer close(s.exited)
		// Pdeathsig fires when the starting thread ends, so hold on to it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := s.cmd.Start()
		started <- err
		if err == nil {
			_ = s.cmd.Wait() // Await reports the status.
		}
	}()
	if err := errors.Join(<-started, log.Close()); err != nil {
		return nil, err
	}
	return s, nil
}

// Kill ends the server, if there is one, and waits until it is gone.
func (s *Server) Kill() {
	if s == nil {
		return
	}
	_ = s.cmd.Process.Kill() // It may have exited already.
	<-s.exited
}

// Await calls ready until it succeeds, the server exits or the limit passes.
func (s *Server) Await(ctx context.Context, limit time.Duration, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	name := filepath.Base(s.cmd.Path)
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return fmt.Errorf("%s ended (%s)\n%s", name, s.cmd.ProcessState, s.lastLog())
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w: %w\n%s", name, ctx.Err(), err, s.lastLog())
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func (s *Server) lastLog() string {
	log, err := os.ReadFile(s.log)
	if err != nil {
		return err.Error()
	}
	return Tail(string(log))
}

// Command prepares a tool that is asked to stop when ctx or this process ends.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM, Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// Output runs cmd and returns its standard output. An error ends with what it printed.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s", cmd, err, Tail(stdout.String()+stderr.String()))
	}
	return stdout.String(), nil
}

// Run runs a tool for its effect.
func Run(ctx context.Context, program string, args ...string) error {
	_, err := Output(Command(ctx, program, args...))
	return err
}

// Tail is as much of a log's end as belongs in an error.
func Tail(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-30):], "\n")
}

// FreePorts returns n different loopback ports that nothing listens on.
func FreePorts(n int) (ports []int, err error) {
	for range n {
		listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
		if listenErr != nil {
			return nil, listenErr
		}
		defer func() { err = errors.Join(err, listener.Close()) }()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}
