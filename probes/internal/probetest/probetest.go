// Package probetest builds small machines for the probes' tests and compares their findings.
package probetest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/standin/h100"
)

// Files maps a machine's paths to their content. Content that starts with "-> " makes a link.
type Files map[string]string

// With returns the files with others laid over them.
func (f Files) With(others ...Files) Files {
	all := Files{}
	maps.Copy(all, f)
	for _, o := range others {
		maps.Copy(all, o)
	}
	return all
}

// Output maps a command line to what it prints. Any other command fails.
type Output map[string]string

// Run returns the recorded output.
func (o Output) Run(_ context.Context, argv ...string) (string, error) {
	if out, ok := o[strings.Join(argv, " ")]; ok {
		return out, nil
	}
	return "", &host.ExitError{Program: argv[0], Status: "exit status 1"}
}

// Unit fails, since there is no systemd.
func (Output) Unit(context.Context, string) (host.Unit, error) {
	return host.Unit{}, errors.ErrUnsupported
}

// Host returns a machine on a temporary root.
func Host(t *testing.T, files Files) *host.Host {
	t.Helper()
	h := &host.Host{Root: t.TempDir(), System: Output{}}
	Write(t, h, files)
	return h
}

// Captured returns a captured tree.
func Captured(t *testing.T, files Files) *host.Host {
	t.Helper()
	h, err := host.Capture(Host(t, files).Root)
	Must(t, err)
	return h
}

// Write adds files to a machine.
func Write(t *testing.T, h *host.Host, files Files) {
	t.Helper()
	Must(t, h100.Write(h.Root, files))
}

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError fails the test unless err contains text.
func WantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

// Want compares findings. The wanted message and remedy may be parts; the rest must be equal.
func Want(t *testing.T, got, want result.Finding) {
	t.Helper()
	if got.State != want.State || got.Reason != want.Reason || got.Action != want.Action || !slices.Equal(got.Devices, want.Devices) ||
		!strings.Contains(got.Message, want.Message) || !strings.Contains(got.Remedy, want.Remedy) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}
