// Package crioconf reads CRI-O's configuration as CRI-O does.
package crioconf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"okenode/probes/host"
	"okenode/probes/result"
)

// CRI-O reads Main, and then the drop-ins.
const (
	Main      = "/etc/crio/crio.conf"
	DropInDir = "/etc/crio/crio.conf.d"
)

// Document is the part of CRI-O's configuration that okenode reads and writes.
type Document struct {
	Crio struct {
		Image struct {
			ShortNameMode string `toml:"short_name_mode,omitempty"`
		} `toml:"image,omitempty"`
		Runtime struct {
			DefaultRuntime string             `toml:"default_runtime,omitempty"`
			DefaultUlimits []string           `toml:"default_ulimits,omitempty"`
			Runtimes       map[string]Handler `toml:"runtimes,omitempty"`
		} `toml:"runtime,omitempty"`
	} `toml:"crio"`
}

// Handler is a table of crio.runtime.runtimes.
type Handler struct {
	RuntimePath        string   `toml:"runtime_path,omitempty"`
	RuntimeType        string   `toml:"runtime_type,omitempty"`
	RuntimeRoot        string   `toml:"runtime_root,omitempty"`
	MonitorPath        string   `toml:"monitor_path,omitempty"`
	MonitorCgroup      string   `toml:"monitor_cgroup,omitempty"`
	MonitorEnv         []string `toml:"monitor_env,omitempty" json:"-"` // it can hold secrets, so no bundle keeps it
	AllowedAnnotations []string `toml:"allowed_annotations,omitempty"`

	// From is the file that declares it.
	From string `toml:"-"`
}

// File is one file of the configuration.
type File struct {
	Path, Text string
	Document
}

// Read returns the files but one, in CRI-O's order: every file under the drop-in
// directory counts, whatever its name.
func Read(h *host.Host, except string) ([]File, error) {
	dropIns, err := host.Look(h, "files under "+DropInDir, func(h *host.Host) (paths []string, err error) {
		root := h.Path(DropInDir)
		err = filepath.WalkDir(root, func(name string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() {
				paths = append(paths, DropInDir+strings.TrimPrefix(name, root))
			}
			return err
		})
		return paths, err
	})
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	var files []File
	for _, p := range append(h.Glob(Main), dropIns...) {
		if p == except {
			continue
		}
		data, err := h.Read(p)
		if err != nil {
			return nil, err
		}
		f := File{Path: p, Text: string(data)}
		if err := toml.Unmarshal([]byte(strings.TrimPrefix(f.Text, "\uFEFF")), &f.Document); err != nil {
			if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
				line, _ := syntax.Position()
				p = fmt.Sprintf("%s:%d", p, line)
			}
			return nil, result.Blocked.Because(ReasonRuntimeConfigInvalid, "CRI-O cannot start with %s: %v", p, err).
				Fix("Mend the file, or move it out of %s: CRI-O reads every file there, backups too.", DropInDir).Err()
		}
		files = append(files, f)
	}
	return files, nil
}

// Effective is what CRI-O makes of several files: the later value wins, and a handler or a list
// is replaced whole.
type Effective struct {
	DefaultRuntime, DefaultFrom string
	Ulimits                     []string
	UlimitsFrom, shortNames     string
	Handlers                    map[string]Handler
}

// Merge takes the files in order.
func Merge(files []File) Effective {
	e := Effective{Handlers: map[string]Handler{}}
	for _, f := range files {
		r := f.Crio.Runtime
		e.shortNames = cmp.Or(f.Crio.Image.ShortNameMode, e.shortNames)
		if r.DefaultRuntime != "" {
			e.DefaultRuntime, e.DefaultFrom = r.DefaultRuntime, f.Path
		}
		if r.DefaultUlimits != nil {
			e.Ulimits, e.UlimitsFrom = r.DefaultUlimits, f.Path
		}
		for name, h := range r.Runtimes {
			h.From = f.Path
			e.Handlers[name] = h
		}
	}
	return e
}

// Same compares the settings, and not the files that they come from.
func (e Effective) Same(other Effective) bool {
	return e.DefaultRuntime == other.DefaultRuntime && e.shortNames == other.shortNames && slices.Equal(e.Ulimits, other.Ulimits) &&
		e.Handlers["nvidia"].RuntimePath == other.Handlers["nvidia"].RuntimePath
}

// CheckPrograms catches what `crio config` passes and what then stops CRI-O or every container.
func (e Effective) CheckPrograms(h *host.Host) error {
	for _, name := range slices.Sorted(maps.Keys(e.Handlers)) {
		r := e.Handlers[name]
		if name != e.DefaultRuntime && (name != "nvidia" || h.Program(r.RuntimePath) == "") {
			continue // CRI-O drops another handler whose program is missing, with a warning
		}
		for _, program := range []string{r.RuntimePath, r.MonitorPath} {
			if program != "" && h.Program(program) == "" {
				return result.Blocked.Because(ReasonRuntimePathMissing, "%s gives the runtime %s the program %s, which does not exist", r.From, name, program).
					Fix("Correct or remove that file; okenode does not edit another owner's drop-in.").Err()
			}
		}
		if r.MonitorPath == "" && r.RuntimeType != "vm" && h.Program("conmon") == "" {
			return result.Blocked.Because(ReasonRuntimePathMissing, "%s gives the runtime %s no monitor_path, and conmon is not on PATH", r.From, name).
				Fix("Add the monitor_path of CRI-O's own runtime to that file, or remove the file and let okenode write the handler.").Err()
		}
	}
	return nil
}
