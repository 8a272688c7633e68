package kmsg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"okenode/probes/host"
)

const device = "/dev/kmsg"

// CatchUp reads what the kernel still has of this boot, from where the daemon last was.
func (l *Log) CatchUp() {
	l.setError(l.read(context.Background(), false))
}

// Follow reads each record as it is written, until ctx ends or the log cannot be read.
func (l *Log) Follow(ctx context.Context) error {
	err := l.read(ctx, true)
	if ctx.Err() == nil {
		l.setError(cmp.Or(err, io.EOF))
	}
	return err
}

// setError records whether the log can be read.
func (l *Log) setError(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		err = fmt.Errorf("cannot read the kernel log: %w", err)
	}
	changed := (err == nil) != (l.err == nil)
	if changed && l.News != nil {
		l.News("")
	}
	l.err = err
}

// read opens the log, which replays it; add skips what has been seen.
func (l *Log) read(ctx context.Context, wait bool) error {
	l.resume()
	var text textParser
	split := lines{each: func(line string) {
		if l.Host.FilesOnly() {
			r := text.parse(line)
			if !r.numbered && r.at == 0 { // it has the time of day or none, which must not pass for long ago
				r.at = l.uptime(l.PortWindow)
			}
			l.add(r)
		} else if r, ok := parseRecord(line); ok {
			l.add(r)
		}
	}}
	defer split.flush()
	return l.Host.Stream(device, &split, wait, func(h *host.Host, to io.Writer, wait bool) error {
		return l.copyLog(ctx, h, to, wait)
	})
}

func (l *Log) copyLog(ctx context.Context, h *host.Host, to io.Writer, wait bool) error {
	f, err := os.OpenFile(h.Path(device), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	defer context.AfterFunc(ctx, func() { _ = f.Close() })()
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	buffer := make([]byte, maxLine)
	var readErr error
	err = raw.Read(func(fd uintptr) (done bool) {
		for ctx.Err() == nil {
			n, err := syscall.Read(int(fd), buffer)
			switch {
			case errors.Is(err, syscall.EAGAIN):
				l.setError(nil)
				return !wait
			case errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.EINTR):
				// the next record's number shows what was overwritten
			case n <= 0:
				readErr = err
				return true
			default:
				if _, readErr = to.Write(buffer[:n]); readErr != nil {
					return true
				}
			}
		}
		return true
	})
	return cmp.Or(readErr, err)
}
