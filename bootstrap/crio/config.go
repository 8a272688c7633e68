package crio

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	mainConfig = "/etc/crio/crio.conf"
	dropInDir  = "/etc/crio/crio.conf.d"
)

// document is the part of CRI-O's configuration that okenode reads and writes.
type document struct {
	Crio struct {
		Image struct {
			ShortNameMode string `toml:"short_name_mode,omitempty"`
		} `toml:"image,omitempty"`
		Runtime struct {
			DefaultRuntime string             `toml:"default_runtime,omitempty"`
			DefaultUlimits []string           `toml:"default_ulimits,omitempty"`
			Runtimes       map[string]handler `toml:"runtimes,omitempty"`
		} `toml:"runtime,omitempty"`
	} `toml:"crio"`
}

// handler is a table of crio.runtime.runtimes.
type handler struct {
	RuntimePath        string   `toml:"runtime_path,omitempty"`
	RuntimeType        string   `toml:"runtime_type,omitempty"`
	RuntimeRoot        string   `toml:"runtime_root,omitempty"`
	MonitorPath        string   `toml:"monitor_path,omitempty"`
	MonitorCgroup      string   `toml:"monitor_cgroup,omitempty"`
	MonitorEnv         []string `toml:"monitor_env,omitempty"`
	AllowedAnnotations []string `toml:"allowed_annotations,omitempty"`

	// from is the file that declares it.
	from string
}

// configFile is one file of the configuration.
type configFile struct {
	path, text string
	document
}

// readConfig returns everyone else's files, in CRI-O's order: every file under the drop-in
// directory counts, whatever its name.
func readConfig(h *host.Host) ([]configFile, error) {
	paths := h.Glob(mainConfig)
	root := h.Path(dropInDir)
	err := filepath.WalkDir(root, func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			paths = append(paths, dropInDir+strings.TrimPrefix(name, root))
		}
		return err
	})
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	var files []configFile
	for _, p := range paths {
		if p == dropInPath {
			continue
		}
		data, err := h.Read(p)
		if err != nil {
			return nil, err
		}
		f := configFile{path: p, text: string(data)}
		if err := toml.Unmarshal([]byte(strings.TrimPrefix(f.text, "\uFEFF")), &f.document); err != nil {
			if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
				line, _ := syntax.Position()
				p = fmt.Sprintf("%s:%d", p, line)
			}
			return nil, result.Blocked.Because("RuntimeConfigInvalid", "CRI-O cannot start with %s: %v", p, err).
				Fix("Mend the file, or move it out of %s: CRI-O reads every file there, backups too.", dropInDir).Err()
		}
		files = append(files, f)
	}
	return files, nil
}

// effective is what CRI-O makes of several files: the later value wins, and a handler or a list
// is replaced whole.
type effective struct {
	defaultRuntime, defaultFrom string
	ulimits                     []string
	ulimitsFrom, shortNames     string
	handlers                    map[string]handler
}

func merge(files []configFile) effective {
	e := effective{handlers: map[string]handler{}}
	for _, f := range files {
		r := f.Crio.Runtime
		e.shortNames = cmp.Or(f.Crio.Image.ShortNameMode, e.shortNames)
		if r.DefaultRuntime != "" {
			e.defaultRuntime, e.defaultFrom = r.DefaultRuntime, f.path
		}
		if r.DefaultUlimits != nil {
			e.ulimits, e.ulimitsFrom = r.DefaultUlimits, f.path
		}
		for name, h := range r.Runtimes {
			h.from = f.path
			e.handlers[name] = h
		}
	}
	return e
}

// same compares the settings, and not the files that they come from.
func (e effective) same(other effective) bool {
	return e.defaultRuntime == other.defaultRuntime && e.shortNames == other.shortNames && slices.Equal(e.ulimits, other.ulimits) &&
		e.handlers["nvidia"].RuntimePath == other.handlers["nvidia"].RuntimePath
}

// checkPrograms catches what `crio config` passes and what then stops CRI-O or every container.
func (e effective) checkPrograms(h *host.Host) error {
	for name, r := range e.handlers {
		if name != e.defaultRuntime && (name != "nvidia" || h.Program(r.RuntimePath) == "") {
			continue // CRI-O drops another handler whose program is missing, with a warning
		}
		for _, program := range []string{r.RuntimePath, r.MonitorPath} {
			if program != "" && h.Program(program) == "" {
				return result.Blocked.Because("RuntimePathMissing", "%s gives the runtime %s the program %s, which does not exist", r.from, name, program).
					Fix("Correct or remove that file; okenode does not edit another owner's drop-in.").Err()
			}
		}
		if r.MonitorPath == "" && r.RuntimeType != "vm" && h.Program("conmon") == "" {
			return result.Blocked.Because("RuntimePathMissing", "%s gives the runtime %s no monitor_path, and conmon is not on PATH", r.from, name).
				Fix("Add the monitor_path of CRI-O's own runtime to that file, or remove the file and let okenode write the handler.").Err()
		}
	}
	return nil
}
