package image

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"okenode/test/lab/cache"
	"okenode/test/lab/overlay"
	"okenode/test/lab/process"
)

const crioModule = "github.com/cri-o/cri-o"

// Leaving out inlining and debug information shortens the longest part of a cold build.
var crioFlags = []string{
	"-buildvcs=false", "-gcflags=all=-l -dwarf=false", "-ldflags=-s -w",
	"-tags=containers_image_openpgp,exclude_graphdriver_btrfs,seccomp",
}

// buildCRIO returns a folder with crio and pinns. No distribution that the lab can use packages them.
func buildCRIO(ctx context.Context, progress io.Writer) (string, error) {
	root, err := moduleDir(ctx, "", "okenode")
	if err != nil {
		return "", err
	}
	tools := filepath.Join(root, "test", "tools", "crio")
	pins, err := overlay.Contents(os.DirFS(tools))
	if err != nil {
		return "", err
	}
	return cache.Entry(ctx, "crio-"+cache.Key(pins, strings.Join(crioFlags, " ")), func(dir string) error {
		return Timed(progress, "compiling CRI-O", func() error { return compileCRIO(ctx, tools, dir) })
	})
}

func compileCRIO(ctx context.Context, tools, dir string) error {
	args := slices.Concat([]string{"build", "-C", tools, "-o", dir}, crioFlags, []string{crioModule + "/cmd/crio"})
	build := process.Command(ctx, "go", args...)
	// The compiler spends much of its time collecting garbage unless it may use more memory.
	build.Env = append(os.Environ(), "CGO_ENABLED=1", "GOGC=400")
	if _, err := process.Output(build); err != nil {
		return err
	}
	source, err := moduleDir(ctx, tools, crioModule)
	if err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(source, "pinns", "src", "*.c"))
	if err != nil {
		return err
	}
	return process.Run(ctx, "gcc", append([]string{"-std=c99", "-O2", "-static", "-o", filepath.Join(dir, "pinns")}, files...)...)
}

// moduleDir is the folder of a Go module, as seen from the folder from.
func moduleDir(ctx context.Context, from, module string) (string, error) {
	list := process.Command(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module)
	list.Dir = from
	dir, err := process.Output(list)
	return strings.TrimSpace(dir), err
}
