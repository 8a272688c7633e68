package step

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"

	"okenode/probes/host"
)

const (
	// unitTimeout is above systemd's own 90 s for a device or a service, so that its error comes first.
	unitTimeout = 3 * time.Minute
	// maxOutput is how much of the end of a job's output is read.
	maxOutput = 1 << 20
)

// liveSystemd is the systemd of the machine that we run on, over D-Bus.
type liveSystemd struct {
	h   *host.Host
	bus host.Bus
}

func (s *liveSystemd) Reload(ctx context.Context) error {
	conn, err := s.bus.Conn()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, unitTimeout)
	defer cancel()
	return conn.ReloadContext(ctx)
}

func (s *liveSystemd) Control(ctx context.Context, verb Verb, units ...string) error {
	conn, err := s.bus.Conn()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, unitTimeout)
	defer cancel()
	call := conn.StartUnitContext
	switch verb {
	case Stop:
		call = conn.StopUnitContext
	case Restart:
		call = conn.RestartUnitContext
	}
	for _, unit := range units {
		done := make(chan string, 1)
		if _, err := call(ctx, unit, "replace", done); err != nil {
			return fmt.Errorf("cannot %s %s: %w", verb, unit, err)
		}
		if verb == Enqueue {
			continue
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("systemd's job to %s %s has not ended after %v; see `systemctl list-jobs`",
				verb, unit, unitTimeout)
		case outcome := <-done:
			if outcome != "done" {
				return fmt.Errorf("systemd's job to %s %s ended as %q; see `journalctl -u %s`",
					verb, unit, outcome, unit)
			}
		}
	}
	return nil
}

func (s *liveSystemd) RunJob(ctx context.Context, job Job) (string, error) {
	conn, err := s.bus.Conn()
	if err != nil {
		return "", err
	}
	unit, log := JobUnit(job.Step), host.RunDir+"/"+job.Step+".log"
	props, err := s.properties(job, log)
	if err != nil {
		return "", err
	}
	// A file, unlike a pipe, is still there for the job when the daemon is not.
	if err := os.WriteFile(log, nil, 0o600); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, job.Timeout+unitTimeout)
	defer cancel()
	_ = conn.ResetFailedUnitContext(ctx, unit) // frees the name, if an earlier job failed
	done := make(chan string, 1)
	if _, err := conn.StartTransientUnitContext(ctx, unit, "fail", props, done); err != nil {
		return "", fmt.Errorf("cannot start %s: %w", unit, err)
	}
	select {
	case <-ctx.Done():
		return "", fmt.Errorf("%s has not ended: %w", unit, ctx.Err())
	case outcome := <-done:
		output := readEnd(log)
		if outcome != "done" {
			status := collectFailure(ctx, conn, unit, job.Timeout)
			return output, &host.ExitError{Program: path.Base(job.Argv[0]), Status: status, Output: output}
		}
		if job.Trial {
			return output, s.Control(ctx, Stop, unit)
		}
		return output, nil
	}
}

func (s *liveSystemd) properties(job Job, log string) ([]dbus.Property, error) {
	argv := []string{s.h.Program(job.Argv[0])}
	if argv[0] == "" {
		return nil, fmt.Errorf("%s is not installed, or not executable", job.Argv[0])
	}
	for _, arg := range job.Argv[1:] {
		argv = append(argv, strings.ReplaceAll(arg, "$", "$$")) // systemd would expand it
	}
	limit := godbus.MakeVariant(uint64(job.Timeout.Microseconds()))
	props := []dbus.Property{
		dbus.PropDescription("okenode " + job.Step + ": " + path.Base(argv[0])),
		dbus.PropExecStart(argv, false),
		{Name: "Environment", Value: godbus.MakeVariant(append([]string{"LC_ALL=C", "HOME=/root"}, job.Env...))},
		{Name: "StandardOutputFile", Value: godbus.MakeVariant(log)},
		{Name: "TimeoutStartUSec", Value: limit},
	}
	if len(job.Before) > 0 {
		props = append(props, dbus.PropBefore(job.Before...))
	}
	if job.Trial { // The limit ends a trial whose daemon died before stopping it.
		return append(props, dbus.PropType("notify"), dbus.Property{Name: "RuntimeMaxUSec", Value: limit}), nil
	}
	return append(props, dbus.PropType("oneshot")), nil
}

// collectFailure describes how a unit failed, and resets it so that the system does not count as degraded.
func collectFailure(ctx context.Context, conn *dbus.Conn, unit string, limit time.Duration) string {
	props, err := conn.GetUnitTypePropertiesContext(ctx, unit, "Service")
	err = errors.Join(err, conn.ResetFailedUnitContext(ctx, unit))
	switch {
	case props["Result"] == "timeout":
		return fmt.Sprintf("stopped at its time limit of %v", limit)
	case props["Result"] == "exit-code":
		return fmt.Sprint("exit status ", props["ExecMainStatus"])
	case err != nil:
		return "interrupted"
	}
	return fmt.Sprint("ended by ", props["Result"])
}

// readEnd returns the last maxOutput bytes of a file, or "".
func readEnd(name string) string {
	f, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer f.Close()
	_, _ = f.Seek(-maxOutput, io.SeekEnd) // fails, and stays at the start, for a shorter file
	data, _ := io.ReadAll(io.LimitReader(f, maxOutput))
	return string(data)
}
