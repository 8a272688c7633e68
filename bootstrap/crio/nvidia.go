package crio

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/pelletier/go-toml/v2"

	"okenode/bootstrap/step"
	"okenode/probes/crioconf"
	"okenode/probes/host"
)

const toolkitConfig = "/etc/nvidia-container-runtime/config.toml"

// baseHandler returns the handler that NVIDIA's runtime wraps, with the programs that exist now.
func baseHandler(h *host.Host, e crioconf.Effective) crioconf.Handler {
	name := "crun"
	if _, declared := e.Handlers[name]; !declared && e.Handlers["runc"].From != "" {
		name = "runc"
	}
	if e.DefaultRuntime != "" && e.DefaultRuntime != "nvidia" {
		name = e.DefaultRuntime
	}
	// CRI-O's packages keep both programs off PATH, and have moved them between releases.
	find := func(configured, name string) string {
		for _, p := range []string{configured, name, "/usr/libexec/crio/" + name, "/usr/bin/crio-" + name} {
			if found := h.Program(p); p != "" && found != "" {
				return found
			}
		}
		return configured
	}
	base := e.Handlers[name]
	base.RuntimePath, base.MonitorPath = find(base.RuntimePath, name), find(base.MonitorPath, "conmon")
	return base
}

var runtimesLine = regexp.MustCompile(`(?m)^[ \t]*runtimes[ \t]*=[ \t]*\[`)

// toolkitFile lists CRI-O's low-level runtime for NVIDIA's, if that would find none of its own.
func toolkitFile(h *host.Host, lowLevel string) ([]step.File, error) {
	type config struct {
		Runtime struct {
			Runtimes []string `toml:"runtimes"`
		} `toml:"nvidia-container-runtime"`
	}
	var before, after config
	data, _ := h.Read(toolkitConfig)
	if err := toml.Unmarshal(data, &before); err != nil {
		return nil, fmt.Errorf("%s is not valid TOML: %w", toolkitConfig, err)
	}
	candidates := before.Runtime.Runtimes
	if candidates == nil {
		candidates = []string{"runc", "crun"}
	}
	if lowLevel == "" || slices.Contains(candidates, lowLevel) || slices.ContainsFunc(candidates, func(p string) bool { return h.Program(p) != "" }) {
		return nil, nil
	}
	text, item := string(data), strconv.Quote(lowLevel)
	if at := runtimesLine.FindStringIndex(text); at != nil {
		text = text[:at[1]] + item + ", " + text[at[1]:]
	} else if at := regexp.MustCompile(`(?m)^\[nvidia-container-runtime\][^\n]*\n`).FindStringIndex(text); at != nil {
		text = text[:at[1]] + "runtimes = [" + item + "]\n" + text[at[1]:]
	} else {
		text += "\n[nvidia-container-runtime]\nruntimes = [" + item + "]\n"
	}
	if err := toml.Unmarshal([]byte(text), &after); err != nil || !slices.Contains(after.Runtime.Runtimes, lowLevel) {
		return nil, fmt.Errorf("cannot edit %s; add %s to runtimes under [nvidia-container-runtime] yourself", toolkitConfig, item)
	}
	return []step.File{{Path: toolkitConfig, Content: text, Why: "NVIDIA's runtime wraps " + lowLevel}}, nil
}
