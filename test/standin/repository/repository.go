// Package repository builds a stand-in for Oracle's unsigned apt repository of OKE node packages.
package repository

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"okenode/test/lab/overlay"
	"okenode/test/lab/process"
)

// Folder holds a repository for each Kubernetes minor, under the folder that is served.
const Folder = "/ubuntu-trixie"

// packages are the repository for 1.34. That for 1.33 is the same with older laid over it.
//
//go:embed packages older
var packages embed.FS

// links stand for the large programs, which are in the guest's /opt/lab so that installing is quick.
var links = []string{
	"cri-o/usr/bin/crio", "cri-o/usr/bin/pinns",
	"cri-o/usr/libexec/crio/conmon", "cri-o/usr/libexec/crio/crun",
	"kubelet/usr/bin/kubelet",
}

// Build writes the repositories (suite stable, component main) to Folder under dir.
// It compiles the stand-in oke, so it must run inside the Go module.
func Build(ctx context.Context, dir string) (err error) {
	trees, err := os.MkdirTemp("", "okenode-packages-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(trees)) }()
	if err := layOut(ctx, trees); err != nil {
		return err
	}
	if err := publish(ctx, trees, filepath.Join(dir, Folder, "kubernetes-1.34"), "*"); err != nil {
		return err
	}
	kubelet := filepath.Join(trees, "kubelet/usr/bin/kubelet")
	if err := errors.Join(overlay.Copy(trees, packages, "older"), os.Remove(kubelet), os.Symlink("/opt/lab/kubelet-older", kubelet)); err != nil {
		return err
	}
	return publish(ctx, trees, filepath.Join(dir, Folder, "kubernetes-1.33"), "cri-o", "kubelet", "oci-oke-node-client", "*-1.33.*")
}

// publish makes a repository of the packages whose names match.
func publish(ctx context.Context, trees, dir string, patterns ...string) error {
	var names []string
	for _, pattern := range patterns {
		matches, err := filepath.Glob(filepath.Join(trees, pattern))
		if err != nil {
			return err
		}
		names = append(names, matches...)
	}
	if err := os.MkdirAll(filepath.Join(dir, "pool"), 0o755); err != nil {
		return err
	}
	var index []byte
	for _, name := range names {
		entry, err := pack(ctx, name, dir)
		if err != nil {
			return err
		}
		index = append(index, entry...)
	}
	release := fmt.Appendf(nil, "Label: OKE stand-in\nSuite: stable\nCodename: stable\nComponents: main\nArchitectures: amd64\n"+
		"Date: %s\nSHA256:\n %x %d main/binary-amd64/Packages\n",
		time.Now().Add(-time.Hour).UTC().Format(time.RFC1123), sha256.Sum256(index), len(index))
	return errors.Join(
		overlay.Write(filepath.Join(dir, "dists/stable/main/binary-amd64/Packages"), index),
		overlay.Write(filepath.Join(dir, "dists/stable/Release"), release))
}

// layOut puts each package's files in a folder of its name.
func layOut(ctx context.Context, trees string) error {
	if err := overlay.Copy(trees, packages, "packages"); err != nil {
		return err
	}
	for _, link := range links {
		link = filepath.Join(trees, link)
		if err := os.MkdirAll(filepath.Dir(link), 0o755); err != nil {
			return err
		}
		if err := os.Symlink("/opt/lab/"+filepath.Base(link), link); err != nil {
			return err
		}
	}
	build := process.Command(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w",
		"-o", filepath.Join(trees, "oci-oke-node-client/usr/bin/oke"), "okenode/test/standin/oke")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64")
	_, err := process.Output(build)
	return err
}

// pack adds a package to the repository's pool and returns its entry for the index.
func pack(ctx context.Context, tree, repository string) ([]byte, error) {
	name := "pool/" + filepath.Base(tree) + ".deb"
	path := filepath.Join(repository, name)
	if err := process.Run(ctx, "dpkg-deb", "--root-owner-group", "-Znone", "--build", tree, path); err != nil {
		return nil, err
	}
	deb, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	control, err := os.ReadFile(filepath.Join(tree, "DEBIAN", "control"))
	return fmt.Appendf(control, "Filename: %s\nSize: %d\nSHA256: %x\n\n", name, len(deb), sha256.Sum256(deb)), err
}
