package storage

import (
	"context"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// label has SELinux treat the source as it does the target, also in a later relabel of the whole
// machine. It runs before the bind, so no pod has a volume there, and touches none of the users' files.
func (b bind) label(ctx context.Context, m *step.Machine) error {
	// A kernel may show selinuxfs with no policy. A permissive one counts, as it may enforce after the next boot.
	config := host.Pairs(m.Text("/etc/selinux/config"))
	policy := config["SELINUXTYPE"]
	if !m.Exists("/sys/fs/selinux/enforce") || policy == "" || config["SELINUX"] == "disabled" {
		return nil
	}
	known := strings.Split(m.Text("/etc/selinux/"+policy+"/contexts/files/file_contexts.subs"), "\n")
	commands := [][]string{{"restorecon", "-R", "-x", b.source}, {"matchpathcon", "-V", b.source}}
	if !slices.Contains(known, b.source+" "+b.target) {
		commands = slices.Insert(commands, 0, []string{"semanage", "fcontext", "--add", "--equal", b.target, b.source})
	}
	for _, argv := range commands {
		if _, err := m.RunJob(ctx, step.Job{Step: "storage", Argv: argv, Timeout: copyTimeout}); err != nil {
			return result.Failed.Because("LabelFailed", "%s does not have the SELinux label of %s, so containers would be denied their files: %v", b.source, b.target, err).
				Fix("Install policycoreutils-python-utils and container-selinux. okenode keeps trying, and never changes SELinux's mode.").Err()
		}
	}
	return nil
}
