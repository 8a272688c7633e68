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

// selinuxPolicy returns the policy's name, or "". A kernel may show selinuxfs with no policy.
// A permissive policy counts, as it may enforce after the next boot.
func selinuxPolicy(h *host.Host) string {
	if !h.Exists("/sys/fs/selinux/enforce") {
		return ""
	}
	config := host.Pairs(h.Text("/etc/selinux/config"))
	if strings.EqualFold(config["SELINUX"], "disabled") {
		return ""
	}
	return config["SELINUXTYPE"]
}

// requireSELinuxTools finds a missing tool before Slurm is drained, a disk is wiped or a service is stopped.
func requireSELinuxTools(h *host.Host) error {
	if selinuxPolicy(h) == "" {
		return nil
	}
	if program := missingProgram(h, "semanage", "restorecon"); program != "" {
		return result.Failed.
			Because(ReasonToolMissing,
				"%s is not installed, and SELinux must label the directories that move to the array", program).
			Fix("Install policycoreutils-python-utils.").Err()
	}
	return nil
}

// isCustomCrioRoot is true of the one target that SELinux's policy does not know.
func (b bind) isCustomCrioRoot() bool { return !slices.Contains(Targets, b.target) }

// missingEquivalences returns the commands that are still needed for SELinux to treat the source as the
// usual path, also in a later relabel of the whole machine.
func (b bind) missingEquivalences(h *host.Host) (commands [][]string) {
	usual, dirs := b.target, []string{b.source}
	if b.isCustomCrioRoot() { // Equivalences do not chain, so both ends need one.
		usual, dirs = crioStore, []string{b.source, b.target}
	}
	substitutions := h.Text("/etc/selinux/" + selinuxPolicy(h) + "/contexts/files/file_contexts.subs")
	known := host.Pairs(strings.ReplaceAll(substitutions, " ", "="))
	for _, dir := range dirs {
		if known[dir] == "" {
			commands = append(commands, []string{"semanage", "fcontext", "--add", "--equal", usual, dir})
		} else if known[dir] != usual {
			commands = append(commands, []string{"semanage", "fcontext", "--modify", "--equal", usual, dir})
		}
	}
	return commands
}

// label runs before the bind, when no pod has a volume there. It touches none of the users' files.
func (b bind) label(ctx context.Context, m *step.Machine) error {
	if selinuxPolicy(m.Host) == "" {
		return nil
	}
	if err := runLabelling(ctx, m, "storage", b.source, b.missingEquivalences(m.Host)...); err != nil {
		return err
	}
	return relabel(ctx, m, "storage", b.source)
}

// relabel runs restorecon without -F, so that pods' own labels stay. It cannot use -x,
// which Oracle Linux 8 lacks, so nothing may be mounted inside dir.
func relabel(ctx context.Context, m *step.Machine, stepName, dir string) error {
	if err := runLabelling(ctx, m, stepName, dir, []string{"restorecon", "-R", dir}); err != nil {
		return err
	}
	problem, err := labelProblem(ctx, m.Host, dir)
	if problem != "" {
		return labelFailed(dir, problem)
	}
	return err
}

// labelProblem returns what is wrong with the label of dir itself, or "". Unlike matchpathcon,
// restorecon accepts the labels that it would not change.
func labelProblem(ctx context.Context, h *host.Host, dir string) (string, error) {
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
	return result.Failed.Because(ReasonLabelFailed,
		"%s cannot be given its SELinux label, so containers would be denied their files: %s", dir, cause).Err()
}

// Labelled wraps the runtime step, and first fixes the SELinux labels of the bound directories. The policy for
// containers may have come with the packages, or SELinux been turned on, since the directories moved.
type Labelled struct {
	CrioRoot string
	Runtime  step.Planner
}

// Plan relabels nothing that is in use.
func (l Labelled) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	plan, err := l.Runtime.Plan(ctx, h)
	if err != nil || selinuxPolicy(h) == "" {
		return plan, err
	}
	mounts, err := h.Mounts()
	if err != nil {
		return plan, err
	}
	var labelling step.Plan
	for _, b := range l.activeBinds(mounts) {
		unfixed, err := b.planLabels(ctx, h, &labelling)
		if err != nil {
			return plan, err
		}
		if unfixed != "" && plan.State == result.OK {
			plan.Finding = result.Warning.Because(ReasonLabelWrong,
				"%s is in use, so its SELinux label is left as it is: %s", b.target, unfixed)
		}
	}
	plan.Changes = append(labelling.Changes, plan.Changes...)
	return plan, nil
}

// planLabels labels a directory that is already bound. If it is in use, it returns what is wrong instead.
func (b bind) planLabels(ctx context.Context, h *host.Host, plan *step.Plan) (unfixed string, err error) {
	commands := b.missingEquivalences(h)
	if len(commands) > 0 {
		plan.Add(result.Safe, fmt.Sprintf("have SELinux label %s, which is bound to %s", b.source, b.target),
			func(ctx context.Context, m *step.Machine) error {
				return runLabelling(ctx, m, "runtime", b.source, commands...)
			})
	}
	problem, err := labelProblem(ctx, h, b.target)
	if errors.Is(err, host.ErrUnavailable) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	// restorecon sees nothing wrong with a custom root until its equivalence has been added.
	willBeWrong := len(commands) > 0 && b.isCustomCrioRoot()
	if problem == "" && !willBeWrong {
		return "", nil
	}
	if inUse(h, b.target) {
		return problem, nil
	}
	plan.Add(result.Disruptive, "give "+b.target+" its SELinux labels",
		func(ctx context.Context, m *step.Machine) error {
			if inUse(m.Host, b.target) {
				return nil // the next plan reports it
			}
			return relabel(ctx, m, "runtime", b.target)
		})
	return "", nil
}

// activeBinds returns the node's directories that are bound from a filesystem other than the root.
func (l Labelled) activeBinds(mounts host.Mounts) []bind {
	var binds []bind
	for _, target := range append(slices.Clone(Targets), l.CrioRoot) {
		bound, mounted := mounts.At(target)
		if !mounted || bound.Root == "/" {
			continue
		}
		whole := slices.IndexFunc(mounts, func(m host.Mount) bool { return m.Device == bound.Device && m.Root == "/" })
		if whole < 0 || mounts[whole].Point == "/" {
			continue
		}
		if !slices.ContainsFunc(binds, func(b bind) bool { return b.target == target }) {
			binds = append(binds, bind{source: path.Join(mounts[whole].Point, bound.Root), target: target})
		}
	}
	return binds
}

// inUse counts any mount inside dir: it may be a pod's volume, and so a user's data.
func inUse(h *host.Host, dir string) bool {
	mounts, err := h.Mounts()
	if err != nil || h.Containers() > 0 {
		return true
	}
	return slices.ContainsFunc(mounts.Within(dir), func(point string) bool { return point != dir })
}
