package host

import (
	"errors"
	"slices"
	"syscall"

	"okenode/probes/result"
)

// failure is an error as a bundle keeps it: its text, and what callers test for with errors.Is and errors.As.
type failure struct {
	Text    string          `json:"text"`
	Errno   syscall.Errno   `json:"errno,omitempty"`
	Exit    *ExitError      `json:"exit,omitempty"`
	Finding *result.Finding `json:"finding,omitempty"`
	// Causes are the texts of the errors that it wraps, by which a replay recognises one such as ErrStuck.
	Causes []string `json:"causes,omitempty"`
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Text: err.Error()}
	f.Errno, _ = errors.AsType[syscall.Errno](err)
	f.Exit, _ = errors.AsType[*ExitError](err)
	if finding := result.In(err); finding.State != "" {
		f.Finding = &finding
	}
	for inside := []error{err}; len(inside) > 0; inside = inside[1:] {
		if joined, ok := inside[0].(interface{ Unwrap() []error }); ok {
			inside = append(inside, joined.Unwrap()...)
		} else if cause := errors.Unwrap(inside[0]); cause != nil {
			inside = append(inside, cause)
		}
		text := inside[0].Error()
		isErrno := f.Errno != 0 && text == f.Errno.Error()
		if text != f.Text && !isErrno {
			f.Causes = append(f.Causes, text)
		}
	}
	return f
}

func (f *failure) missing() bool { return f != nil && f.Errno == syscall.ENOENT }

// err returns a new error each time, since a caller may add to an ExitError.
func (f *failure) err() error {
	switch {
	case f == nil:
		return nil
	case f.Exit != nil && f.Exit.Error() == f.Text:
		return new(*f.Exit)
	case f.Exit != nil:
		return replayedError{f, new(*f.Exit)}
	case f.Finding != nil:
		return replayedError{f, f.Finding.Err()}
	case f.Errno != 0:
		return replayedError{f, f.Errno}
	}
	return replayedError{f, nil}
}

type replayedError struct {
	*failure
	cause error
}

func (e replayedError) Error() string { return e.Text }

func (e replayedError) Unwrap() error { return e.cause }

func (e replayedError) Is(target error) bool {
	return target.Error() == e.Text || slices.Contains(e.Causes, target.Error())
}
