package kmsg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

const device = "/dev/kmsg"

// CatchUp reads what the kernel still has of this boot, from where the daemon last was.
func (l *Log) CatchUp() {
	l.fail(l.read(context.Background(), false))
}

// Follow reads each record as it is written, until ctx ends or the log cannot be read.
func (l *Log) Follow(ctx context.Context) error {
	err := l.read(ctx, true)
	if ctx.Err() == nil {
		l.fail(cmp.Or(err, io.EOF))
	}
	return err
}

func (l *Log) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		err = fmt.Errorf("cannot read the kernel log: %w", err)
	}
	if (err == nil) != (l.err == nil) && l.News != nil {
		l.News("")
	}
	l.err = err
}

// read opens the log, which replays it; add skips what has been seen.
func (l *Log) read(ctx context.Context, wait bool) error {
	l.resume()
	f, err := os.OpenFile(l.Host.Path(device), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	defer context.AfterFunc(ctx, func() { _ = f.Close() })()
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var text textParser
	split := lines{each: func(line string) {
		if l.Host.Captured {
			r := text.parse(line)
			if !r.numbered && r.at == 0 { // it has the time of day or none, which must not pass for long ago
				r.at = l.now(l.PortWindow)
			}
			l.add(r)
		} else if r, ok := parseRecord(line); ok {
			l.add(r)
		}
	}}
	defer split.flush()
	buffer := make([]byte, maxLine)
	var readErr error
	err = raw.Read(func(fd uintptr) (done bool) {
		for ctx.Err() == nil {
			switch n, err := syscall.Read(int(fd), buffer); {
			case errors.Is(err, syscall.EAGAIN):
				l.fail(nil)
				return !wait
			case errors.Is(err, syscall.EPIPE), errors.Is(err, syscall.EINTR): // the next record's number shows what was overwritten
			case n <= 0:
				readErr = err
				return true
			default:
				_, _ = split.Write(buffer[:n]) // it cannot fail
			}
		}
		return true
	})
	return cmp.Or(readErr, err)
}
