package bundle

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"io"
	"maps"
	"path"
	"slices"
	"time"
)

// Write writes a gzipped tar with the one directory top. It holds no link, and unpacks with private modes.
func (b Bundle) Write(w io.Writer, top string) error {
	names := map[string]bool{}
	for name := range b.Files {
		for ; name != "."; name = path.Dir(name) {
			names[name] = true
		}
	}
	packed := gzip.NewWriter(w)
	archive := tar.NewWriter(packed)
	for _, name := range append([]string{""}, slices.Sorted(maps.Keys(names))...) {
		content, isFile := b.Files[name]
		header := tar.Header{
			Name:    path.Join(top, name),
			Mode:    0o600,
			Size:    int64(len(content)),
			ModTime: b.Taken.Truncate(time.Second),
		}
		if !isFile {
			header.Typeflag, header.Name, header.Mode = tar.TypeDir, header.Name+"/", 0o700
		}
		if err := archive.WriteHeader(&header); err != nil {
			return err
		}
		if _, err := archive.Write(content); err != nil {
			return err
		}
	}
	return cmp.Or(archive.Close(), packed.Close())
}
