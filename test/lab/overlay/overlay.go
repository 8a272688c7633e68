// Package overlay writes embedded files to disk.
package overlay

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Copy writes what is in the folder from of files into dir.
func Copy(dir string, files fs.FS, from string) error {
	return fs.WalkDir(files, from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, path)
		if err != nil {
			return err
		}
		return Write(filepath.Join(dir, strings.TrimPrefix(path, from)), data)
	})
}

// Write makes a file and its folders. Embedding loses modes, so a script is known by its first line.
func Write(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if bytes.HasPrefix(data, []byte("#!")) {
		mode = 0o755
	}
	return os.WriteFile(path, data, mode)
}

// Contents joins every name and content in files, as input to a cache key.
func Contents(files fs.FS) (string, error) {
	var all strings.Builder
	err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, path)
		all.WriteString(path + "\x00" + string(data) + "\x00")
		return err
	})
	return all.String(), err
}
