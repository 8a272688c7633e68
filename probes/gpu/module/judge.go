package module

import (
	"slices"
	"strings"

	"okenode/probes/result"
)

// Judge is the gpu.module check. It only warns, since gpu.driver fails when there is no driver.
func Judge(f Facts) result.Finding {
	var all []result.Finding
	if !f.loaded {
		all = obstacles(f)
	}
	for _, err := range f.probeErrors {
		all = append(all, result.Of(err, result.Unknown, result.ReasonCannotProbe))
	}
	switch {
	case len(all) > 0:
		return merge(all)
	case f.next != "" && !f.onDisk:
		return result.Warning.Because(ReasonNextKernelNoModule,
			"a reboot would start kernel %s, which has no NVIDIA module", f.next).
			Fix("Before a reboot, install the module for that kernel, "+
				"or its headers and run `dkms autoinstall -k %s`; "+
				"or make %s the default kernel.", f.next, f.running)
	case f.loaded:
		return result.OK.Say("the NVIDIA module is loaded")
	case f.onDisk:
		return result.OK.Say("the NVIDIA module for kernel %s is on disk, but not loaded", f.running).
			Fix("`modprobe nvidia`; if that fails, dmesg says why.")
	case f.headers.installed:
		return result.OK.Say("a driver can be built: the headers of kernel %s are installed", f.running)
	}
	return result.OK.Say("a driver can be built: the cached package lists offer the headers of kernel %s", f.running)
}

// obstacles puts the entitlement first, as it would be why the headers are unavailable.
func obstacles(f Facts) []result.Finding {
	var found []result.Finding
	if f.subscription != nil {
		if finding, blocked := f.subscription.obstacle(); blocked {
			found = append(found, finding)
		}
	}
	if missing := f.headers.unavailable; len(missing) > 0 {
		found = append(found, result.Warning.Because(ReasonHeadersUnavailable,
			"no driver can be built: the cached package lists lack %s", strings.Join(missing, " and ")).
			Fix("Enable a repository with the running kernel's headers and run `%s`, "+
				"or boot a kernel whose headers are available.", f.headers.refresh))
	}
	if f.nouveau {
		found = append(found, result.Warning.Because(ReasonNouveauLoaded,
			"nouveau is loaded, and keeps the NVIDIA driver from the GPUs"))
	}
	if f.secureBoot {
		found = append(found, result.Warning.Because(ReasonSecureBootOn,
			"Secure Boot is on, so the kernel refuses unsigned modules"))
	}
	if f.onDisk && len(found) > 0 {
		found = append(found, result.OK.Say("the NVIDIA module is on disk").Fix("Then run `modprobe nvidia`."))
	}
	return found
}

// merge names every finding, under the state and reason of the first.
func merge(all []result.Finding) result.Finding {
	var messages, remedies []string
	for _, f := range all {
		messages = append(messages, f.Message)
		if f.Remedy != "" && !slices.Contains(remedies, f.Remedy) {
			remedies = append(remedies, f.Remedy)
		}
	}
	merged := all[0]
	merged.Message = strings.Join(messages, "; ")
	merged.Remedy = strings.Join(remedies, " ")
	return merged
}
