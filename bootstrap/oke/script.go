package oke

import (
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"okenode/probes/distro"
	"okenode/probes/host"
)

const (
	// scriptConfig is the environment file that Oracle's oke-install.sh writes for oke.service.
	scriptConfig    = "/etc/oke/oke.conf"
	gpuServicesFlag = "--manage-gpu-services"
)

// hasInstallScript reports whether the machine is one of Oracle's images that join by oke-install.sh.
func hasInstallScript(h *host.Host) bool {
	release, _ := distro.Of(h)
	return release.Manager != distro.Apt && h.Exists(string(installScript))
}

// scriptManagesGPUServices is the script's own rule for passing --manage-gpu-services.
func scriptManagesGPUServices(h *host.Host) bool { return h.Exists("/usr/bin/nvidia-smi") }

// scriptVariable returns a variable of the script's environment file as it is written, with any quotes.
func scriptVariable(h *host.Host, name string) (value string) {
	for line := range strings.Lines(h.Text(scriptConfig)) {
		if rest, found := strings.CutPrefix(strings.TrimSpace(line), name+"="); found {
			value = rest
		}
	}
	return value
}

// scriptFlags returns the script's flags for `oke bootstrap` that the config has no key for, and whether it
// asks for the GPU services. Our OKE_EXTRA_ARGS replaces the script's, so it has to carry both.
func scriptFlags(h *host.Host) (flags []string, gpuServices bool) {
	if !hasInstallScript(h) {
		return nil, false
	}
	gpuServices = scriptManagesGPUServices(h)
	words, err := shellquote.Split(scriptVariable(h, "OKE_EXTRA_ARGS"))
	if err != nil { // systemd could not read it either
		return nil, gpuServices
	}
	_, words = TakeFlag(words,
		"--apiserver-host", "--apiserver-port", "--ca", "--crio-extra-args", "--kubelet-extra-args")
	for _, word := range words {
		name, value, hasValue := strings.Cut(word, "=")
		if name != gpuServicesFlag {
			flags = append(flags, word)
			continue
		}
		enabled, _ := strconv.ParseBool(value)
		gpuServices = enabled || !hasValue
	}
	return flags, gpuServices
}
