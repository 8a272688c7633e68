package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"okenode/test/lab/cache"
	"okenode/test/lab/process"
)

// Version is the Kubernetes release that is installed when none is at hand.
const Version = "1.34.3"

// Program finds etcd or a Kubernetes program: in $OKENODE_KUBE_BIN if that is
// set, else on PATH, else in the cache, where micromamba installs it.
func Program(ctx context.Context, name string) (string, error) {
	if dir := os.Getenv("OKENODE_KUBE_BIN"); dir != "" {
		path, err := filepath.Abs(filepath.Join(dir, name))
		if err != nil {
			return "", err
		}
		if _, err := exec.LookPath(path); err != nil {
			return "", fmt.Errorf("OKENODE_KUBE_BIN lacks %s: %w", name, err)
		}
		return path, nil
	}
	return CondaProgram(ctx, name, "kubernetes-"+Version,
		"set OKENODE_KUBE_BIN to a folder with etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubelet and kubectl "+
			"(Kubernetes "+Version+", from https://kubernetes.io/releases and https://etcd.io)",
		"kubernetes-server="+Version, "kubernetes-client="+Version, "etcd")
}

// CondaProgram finds a program on PATH, else in the cache's entry, where micromamba installs
// conda-forge's packages. otherwise tells a person without micromamba what else to do.
func CondaProgram(ctx context.Context, name, entry, otherwise string, packages ...string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	path, err := CondaEntry(ctx, name, entry, packages...)
	if errors.Is(err, exec.ErrNotFound) {
		err = fmt.Errorf("%w, or %s", err, otherwise)
	}
	return path, err
}

// CondaEntry finds a program in the cache's entry alone, for a version that PATH would not have.
func CondaEntry(ctx context.Context, name, entry string, packages ...string) (string, error) {
	dir, err := cache.Entry(ctx, entry, func(dir string) error {
		if _, err := exec.LookPath("micromamba"); err != nil {
			return fmt.Errorf("cannot install %s (%w): install micromamba (https://mamba.readthedocs.io)", name, err)
		}
		return process.Run(ctx, "micromamba", append([]string{"create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
			"--override-channels", "--channel", "conda-forge"}, packages...)...)
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "env", "bin", name), nil
}
