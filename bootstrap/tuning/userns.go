package tuning

import (
	"context"
	"os"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	usernsKey  = "kernel.apparmor_restrict_unprivileged_userns"
	usernsLive = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
	usernsFile = "/etc/sysctl.d/90-okenode.conf"
	// usernsUntilBoot keeps the restriction lifted if a package's script loads the sysctl files again.
	usernsUntilBoot = "/run/sysctl.d/90-okenode.conf"
	// The dash is for kernels that lack the key.
	usernsLifted = step.Header + "-" + usernsKey + " = 0\n"
)

// planUserNamespaces lifts Ubuntu's restriction where the config asks for that. Where it no longer does,
// the restriction returns with the next boot, since a job that runs now may need to make more namespaces.
func (s Step) planUserNamespaces(h *host.Host, plan *step.Plan) error {
	lasting := step.File{Path: usernsFile, Why: "Ubuntu's restriction on user namespaces is back from the next boot"}
	untilBoot := step.File{Path: usernsUntilBoot, Why: "user namespaces for the rest of this boot"}
	allow, live := s.HasGPUs && s.Settings.UserNamespaces == "allow", h.Text(usernsLive)

	if allow {
		lasting.Content, lasting.Why = usernsLifted, "user namespaces for Enroot"
	} else if live == "0" && (h.Exists(usernsFile) || h.Exists(usernsUntilBoot)) {
		untilBoot.Content = usernsLifted
		plan.Finding = result.Warning.
			Because(ReasonUserNamespacesStillAllowed, "Ubuntu's restriction on user namespaces stays lifted until the next boot").
			Fix("If jobs use Enroot, set tuning.userNamespaces to allow. If not, reboot or run `sysctl -w %s=1`.", usernsKey)
	}
	files := []step.File{untilBoot, lasting}
	if live == "" { // this kernel has no such restriction
		files = []step.File{lasting}
	}
	if _, err := plan.Ensure(h, files...); err != nil {
		return err
	}
	if allow && live == "1" {
		plan.Add(result.Safe, "set "+usernsKey+" to 0", func(_ context.Context, m *step.Machine) error {
			return os.WriteFile(m.Path(usernsLive), []byte("0\n"), 0o644)
		})
	}
	return nil
}
