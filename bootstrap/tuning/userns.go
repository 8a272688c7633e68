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
	// usernsLifted has a dash before the key, so that a kernel without it gives no error.
	usernsLifted = step.Header + "-" + usernsKey + " = 0\n"
)

// planUserNamespaces lifts Ubuntu's restriction where the config asks for that. Where it no longer does,
// the restriction returns with the next boot, since a job that runs now may need to make more namespaces.
func (s Step) planUserNamespaces(h *host.Host, plan *step.Plan) error {
	lasting := step.File{Path: usernsFile, Why: "Ubuntu's restriction on user namespaces is back from the next boot"}
	untilBoot := step.File{Path: usernsUntilBoot, Why: "user namespaces for the rest of this boot"}
	allow := s.HasGPUs && s.Settings.UserNamespaces == "allow"
	restriction := h.Text(usernsLive) // "1" if on, "0" if lifted, and "" on a kernel without it

	if allow {
		lasting.Content, lasting.Why = usernsLifted, "user namespaces for Enroot"
	} else if restriction == "0" && liftedByUs(h) {
		untilBoot.Content = usernsLifted
		plan.Finding = result.Warning.Because(ReasonUserNamespacesStillAllowed,
			"Ubuntu's restriction on user namespaces stays lifted until the next boot")
	}
	files := []step.File{untilBoot, lasting}
	if restriction == "" {
		files = []step.File{lasting}
	}
	if _, err := plan.Ensure(h, files...); err != nil {
		return err
	}
	if allow && restriction == "1" {
		plan.Add(result.Safe, "set "+usernsKey+" to 0", func(_ context.Context, m *step.Machine) error {
			return os.WriteFile(m.Path(usernsLive), []byte("0\n"), 0o644)
		})
	}
	return nil
}

func liftedByUs(h *host.Host) bool { return h.Exists(usernsFile) || h.Exists(usernsUntilBoot) }
