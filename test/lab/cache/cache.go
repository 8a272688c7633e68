// Package cache keeps what the tests build or install between runs.
package cache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Key is a short hash of an entry's inputs.
func Key(inputs ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendf(nil, "%q", inputs)))
}

// Entry returns the cache's folder of that name, and has build fill it first
// unless an earlier call did. Other processes that want it wait. It is built in
// place, because conda environments and disk overlays record their own path.
func Entry(ctx context.Context, name string, build func(dir string) error) (dir string, err error) {
	root, err := root()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(root, name)
	held, err := lock(ctx, dir+".lock")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, held.Close()) }()

	complete := filepath.Join(dir, ".complete")
	if _, err := os.Stat(complete); err == nil {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	if err := build(dir); err != nil {
		return "", fmt.Errorf("cannot build %s: %w", dir, err)
	}
	return dir, os.WriteFile(complete, nil, 0o644)
}

func root() (string, error) {
	dir := os.Getenv("OKENODE_CACHE")
	if dir == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w; set OKENODE_CACHE to a folder", err)
		}
		dir = filepath.Join(user, "okenode")
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}

// lock polls, because a blocking flock cannot be cancelled.
func lock(ctx context.Context, path string) (*os.File, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			return nil, fmt.Errorf("cannot lock %s: %w", path, errors.Join(err, ctx.Err(), file.Close()))
		}
		time.Sleep(100 * time.Millisecond)
	}
}
