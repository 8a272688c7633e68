package storage

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// crioStore is the one place where the policy expects CRI-O's images.
const crioStore = "/var/lib/containers/storage"

// policy returns the name of SELinux's, or "". A kernel may show selinuxfs with no policy.
// A permissive one counts, as it may enforce after the next boot.
func policy(h *host.Host) string {
	if !h.Exists("/sys/fs/selinux/enforce") {
		return ""
	}
	config := host.Pairs(h.Text("/etc/selinux/config"))
	if strings.EqualFold(config["SELINUX"], "disabled") {
		return ""
	}
	return config["SELINUXTYPE"]
}

// labellers finds a missing tool before Slurm is drained, a disk is wiped or a service is stopped.
func labellers(h *host.Host) error {
	for _, program := range []string{"semanage", "restorecon"} {
		if policy(h) != "" && !h.FilesOnly() && h.Program(program) == "" {
			return result.Failed.Because(ReasonToolMissing, "%s is not installed, and SELinux must label the directories that move to the array", program).
				Fix("Install policycoreutils-python-utils.").Err()
		}
	}
	return nil
}

// equivalences returns the commands that are still needed for SELinux to treat the source as the
// usual path, also in a later relabel of the whole machine.
func (b bind) equivalences(h *host.Host) (commands [][]string) {
	usual, dirs := b.target, []string{b.source}
	if !slices.Contains(Targets, b.target) { // The policy does not know CRI-O's other root, and equivalences do not chain.
		usual, dirs = crioStore, []string{b.source, b.target}
	}
	known := host.Pairs(strings.ReplaceAll(h.Text("/etc/selinux/"+policy(h)+"/contexts/files/file_contexts.subs"), " ", "="))
	for _, dir := range dirs {
		if known[dir] == "" {
			commands = append(commands, []string{"semanage", "fcontext", "--add", "--equal", usual, dir})
		} else if known[dir] != usual {
			commands = append(commands, []string{"semanage", "fcontext", "--modify", "--equal", usual, dir})
		}
	}
	return commands
}

// label runs before the bind, so no pod has a volume there, and touches none of the users' files.
func (b bind) label(ctx context.Context, m *step.Machine) error {
	if policy(m.Host) == "" {
		return nil
	}
	if err := runLabelling(ctx, m, "storage", b.source, b.equivalences(m.Host)...); err != nil {
		return err
	}
	return relabel(ctx, m, "storage", b.source)
}

// relabel has no -F, so pods' own labels stay; and no -x, which Oracle Linux 8 lacks, so nothing may be mounted inside dir.
func relabel(ctx context.Context, m *step.Machine, stepName, dir string) error {
	if err := runLabelling(ctx, m, stepName, dir, []string{"restorecon", "-R", dir}); err != nil {
		return err
	}
	wrong, err := mislabelled(ctx, m.Host, dir)
	if wrong != "" {
		return labelFailed(dir, wrong)
	}
	return err
}

// mislabelled returns what is wrong with the label of dir itself, or "". Unlike matchpathcon,
// restorecon accepts the labels that it would not change.
func mislabelled(ctx context.Context, h *host.Host, dir string) (string, error) {
	out, err := h.Run(ctx, "restorecon", "-n", "-v", dir)
	if strings.Contains(out, "Would relabel") {
		return host.Tail(out, 1), err
	}
	return "", err
}

func runLabelling(ctx context.Context, m *step.Machine, stepName, dir string, commands ...[]string) error {
	for _, argv := range commands {
		if _, err := m.RunJob(ctx, step.Job{Step: stepName, Argv: argv, Timeout: copyTimeout}); err != nil {
			return labelFailed(dir, err.Error())
		}
	}
	return nil
}

func labelFailed(dir, cause string) error {
	return result.Failed.Because(ReasonLabelFailed, "%s cannot be given its SELinux label, so containers would be denied their files: %s", dir, cause).
		Fix("Install policycoreutils-python-utils and container-selinux. okenode keeps trying, and never changes SELinux's mode.").Err()
}

// Labelled is the runtime step, after a look at the labels of what is bound. The policy for
// containers may have come with the packages, or SELinux been turned on, since the directories moved.
type Labelled struct {
	CrioRoot string
	Runtime  step.Planner
}

// Plan relabels nothing that is in use.
func (l Labelled) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	plan, err := l.Runtime.Plan(ctx, h)
	if err != nil || policy(h) == "" {
		return plan, err
	}
	mounts, err := h.Mounts()
	if err != nil {
		return plan, err
	}
	var first step.Plan
	for _, b := range l.bound(mounts) {
		commands := b.equivalences(h)
		if len(commands) > 0 {
			first.Add(result.Safe, fmt.Sprintf("have SELinux label %s, which is bound to %s", b.source, b.target), func(ctx context.Context, m *step.Machine) error {
				return runLabelling(ctx, m, "runtime", b.source, commands...)
			})
		}
		switch wrong, err := mislabelled(ctx, h, b.target); {
		case errors.Is(err, host.ErrUnavailable):
		case err != nil:
			return plan, err
		case wrong == "" && (len(commands) == 0 || slices.Contains(Targets, b.target)):
		case !inUse(h, b.target):
			first.Add(result.Disruptive, "give "+b.target+" its SELinux labels", func(ctx context.Context, m *step.Machine) error {
				if inUse(m.Host, b.target) {
					return nil // the next plan says so
				}
				return relabel(ctx, m, "runtime", b.target)
			})
		case wrong != "" && plan.State == result.OK:
			plan.Finding = result.Warning.Because(ReasonLabelWrong, "%s is in use, so its SELinux label is left as it is: %s", b.target, wrong).
				Fix("If containers are denied their files: drain the node, `touch /.autorelabel` and reboot.")
		}
	}
	plan.Changes = append(first.Changes, plan.Changes...)
	return plan, nil
}

// bound returns the directories that show a part of another mount.
func (l Labelled) bound(mounts host.Mounts) []bind {
	var binds []bind
	for _, target := range append(slices.Clone(Targets), l.CrioRoot) {
		part, mounted := mounts.At(target)
		whole := slices.IndexFunc(mounts, func(m host.Mount) bool { return m.Device == part.Device && m.Root == "/" })
		if mounted && part.Root != "/" && whole >= 0 && mounts[whole].Point != "/" && !slices.ContainsFunc(binds, func(b bind) bool { return b.target == target }) {
			binds = append(binds, bind{path.Join(mounts[whole].Point, part.Root), target})
		}
	}
	return binds
}

// inUse counts any mount inside dir: it may be a pod's volume, and so a user's data.
func inUse(h *host.Host, dir string) bool {
	mounts, err := h.Mounts()
	return err != nil || h.Containers() > 0 || slices.ContainsFunc(mounts.Within(dir), func(point string) bool { return point != dir })
}
