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

// Path is where the repository lies under the folder that is served.
const Path = "/ubuntu-trixie/kubernetes-1.34"

//go:embed packages
var packages embed.FS

// links stand for the large programs, which are in the guest's /opt/lab so that installing is quick.
var links = []string{
	"cri-o/usr/bin/crio", "cri-o/usr/bin/pinns",
	"cri-o/usr/libexec/crio/conmon", "cri-o/usr/libexec/crio/crun",
	"kubelet/usr/bin/kubelet",
}

// Build writes the repository (suite stable, component main) to Path under dir.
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
	names, err := os.ReadDir(trees)
	if err != nil {
		return err
	}
	dir = filepath.Join(dir, Path)
	if err := os.MkdirAll(filepath.Join(dir, "pool"), 0o755); err != nil {
		return err
	}
	var index []byte
	for _, name := range names {
		entry, err := pack(ctx, filepath.Join(trees, name.Name()), dir)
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
