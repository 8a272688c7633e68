package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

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
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	dir, err := cache.Entry(ctx, "kubernetes-"+Version, func(dir string) error { return install(ctx, name, dir) })
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, "env", "bin", name), nil
}

func install(ctx context.Context, wanted, dir string) error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		programs := []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl"}
		return fmt.Errorf("neither %s nor micromamba is on PATH: install micromamba (https://mamba.readthedocs.io), "+
			"or set OKENODE_KUBE_BIN to a folder with %s (Kubernetes %s, from https://kubernetes.io/releases and https://etcd.io)",
			wanted, strings.Join(programs, ", "), Version)
	}
	return process.Run(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
		"--override-channels", "--channel", "conda-forge",
		"kubernetes-server="+Version, "kubernetes-client="+Version, "etcd")
}
