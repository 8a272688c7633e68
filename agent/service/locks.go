package service

import (
	"errors"
	"os"

	"okenode/probes/gpu"
	"okenode/probes/host"
)

// MakeGPULocks creates the lock files that keep the GPU checks and a MIG change apart.
func MakeGPULocks(h *host.Host) error {
	return errors.Join(
		os.WriteFile(h.Path(gpu.LockPath), nil, 0o600),
		os.WriteFile(h.Path(gpu.SiteLockPath), nil, 0o600),
	)
}
