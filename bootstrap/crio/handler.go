package crio

import (
	"cmp"
	"strings"

	"okenode/probes/crioconf"
	"okenode/probes/host"
)

// defaultRuntime returns the name of the handler for pods without a RuntimeClass.
func (s Step) defaultRuntime(h *host.Host, e crioconf.Effective) string {
	if e.DefaultRuntime != "" {
		return e.DefaultRuntime
	}
	if minor := s.kubernetesMinor(h); minor > 0 && minor < 31 {
		return "runc" // CRI-O's own choice until 1.31
	}
	return "crun"
}

// baseHandler returns the handler that the nvidia handler is a copy of, with its programs' present paths.
//
// It is the one that the GPU Operator's toolkit copies and wraps (GetLowLevelRuntimes in its
// pkg/config/engine): the default unless that is NVIDIA's, then runc, then crun. The toolkit can thus
// replace our handler and restart CRI-O, and every container's state is still where CRI-O looks for it.
func (s Step) baseHandler(h *host.Host, e crioconf.Effective) crioconf.Handler {
	name := s.defaultRuntime(h, e)
	if strings.HasPrefix(name, handlerName) {
		name = "crun"
		// CRI-O drops a handler whose program is missing, so the toolkit does not see that one.
		if runc, declared := e.Handlers["runc"]; declared && h.Program(cmp.Or(runc.RuntimePath, "runc")) != "" {
			name = "runc"
		}
	}
	base := e.Handlers[name]
	base.RuntimePath = findProgram(h, base.RuntimePath, name)
	base.MonitorPath = findProgram(h, base.MonitorPath, "conmon")
	return base
}

// findProgram looks for a program that CRI-O's packages keep off PATH, and have moved between releases.
// If it finds none, it returns the configured path.
func findProgram(h *host.Host, configured, name string) string {
	for _, candidate := range []string{configured, name, "/usr/libexec/crio/" + name, "/usr/bin/crio-" + name} {
		if candidate == "" {
			continue
		}
		if found := h.Program(candidate); found != "" {
			return found
		}
	}
	return configured
}
