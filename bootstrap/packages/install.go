package packages

import (
	"context"
	"errors"
	"os"
	"strings"

	"okenode/bootstrap/oke"
	"okenode/bootstrap/step"
	"okenode/probes/dpkg"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Install is the packages step. Success is dpkg's word for the exact package, not a program on PATH.
type Install struct{ Apt }

// Plan holds Oracle's units back before anything can start them.
func (i *Install) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	var plan step.Plan
	status, verdict, err := i.survey(h)
	joined, joinErr := i.Kubelet.Joined()
	if verdict != nil {
		plan.Finding = *verdict
	}
	if !joined && joinErr == nil { // An image that comes with the package is held too.
		err = errors.Join(err, oke.Hold(ctx, h, &plan))
	}
	if verdict != nil {
		return plan, err
	}
	if status.Interrupted() {
		plan.Add(result.Disruptive, "finish the work of an interrupted dpkg", i.repair)
	}
	summary := "install " + i.name()
	if !joined {
		summary += ": its scripts turn off swap and the firewall, and flush iptables"
	}
	plan.Add(result.Disruptive, summary, i.apply)
	return plan, err
}

func (i *Install) repair(ctx context.Context, m *step.Machine) error {
	out, err := i.run(ctx, m, "packages", []string{"dpkg", "--configure", "--pending", "--force-confdef", "--force-confold"})
	if _, ran := errors.AsType[*host.ExitError](err); !ran {
		return err
	}
	status, readErr := dpkg.Read(m.Host)
	if readErr != nil || len(status.HalfInstalled) > 0 || strings.Contains(out, " is not installed.") {
		return readErr // the install unpacks what is missing, and then its dependants can be configured
	}
	return result.Blocked.Because("DpkgBroken", "dpkg cannot configure %s: %v", strings.Join(status.Unconfigured, ", "), err).
		Fix("Mend or remove that package until `dpkg --configure -a` succeeds, then `systemctl restart okenode`.").Err()
}

func (i *Install) apply(ctx context.Context, m *step.Machine) error {
	status, verdict, err := i.survey(m.Host)
	if verdict != nil || err != nil { // the repair may have been all that was left
		return err
	}
	if err := os.MkdirAll(m.Path(archiveDir+"/partial"), 0o755); err != nil {
		return err
	}
	if err := i.guard(ctx, m.Host, status); err != nil {
		return err
	}
	if _, err := i.run(ctx, m, "packages", i.install(status, "-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold")); err != nil {
		return err
	}
	for _, archive := range m.Glob(archiveDir + "/*.deb") {
		err = errors.Join(err, os.Remove(m.Path(archive)))
	}
	return err
}
