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

// buildDevicePlugin returns a folder with the stand-in device-plugin. Its module pins
// CRI-O's versions and it takes CRI-O's flags, so after CRI-O little is left to compile.
func buildDevicePlugin(ctx context.Context, progress io.Writer) (string, error) {
	root, err := moduleDir(ctx, "", "okenode")
	if err != nil {
		return "", err
	}
	module := filepath.Join(root, "test", "tools", "deviceplugin")
	source, err := overlay.Contents(os.DirFS(module))
	if err != nil {
		return "", err
	}
	// The pod's image has no C library.
	flags := slices.Concat(crioFlags, []string{"-ldflags=-s -w -linkmode=external -extldflags=-static"})
	return cache.Entry(ctx, "device-plugin-"+cache.Key(source, strings.Join(flags, " ")), func(dir string) error {
		return Timed(progress, "compiling the stand-in device plugin", func() error {
			build := process.Command(ctx, "go", append([]string{"build", "-C", module, "-o", filepath.Join(dir, "device-plugin")}, flags...)...)
			build.Env = append(os.Environ(), "CGO_ENABLED=1")
			_, err := process.Output(build)
			return err
		})
	})
}
