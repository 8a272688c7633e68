package repos

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// RepoID names the OKE repository to dnf, and repoPath must be its only definition.
	RepoID   = "okenode-oke"
	repoPath = "/etc/yum.repos.d/" + RepoID + ".repo"
	// DNFConfig may define repositories too.
	DNFConfig = "/etc/dnf/dnf.conf"
	// DNFCache is okenode's own cache, as any other transaction empties the system's of its packages.
	DNFCache = "/var/cache/okenode/dnf"

	// cloudAgentDir exists where Oracle Cloud Agent, of which OS Management is a plugin, is installed.
	cloudAgentDir       = "/etc/oracle-cloud-agent"
	osManagementIgnored = cloudAgentDir + "/plugins/osms/ignored_repos.conf"
)

// passwordLine matches a dnf password setting in a diff, where it can show as context around an edit.
var passwordLine = regexp.MustCompile(`(?im)^(.[#;\s]*\w*password[ \t]*=).*`)

// repoFiles returns the files that dnf reads by default, in its order, without ours.
func repoFiles(h *host.Host) []string {
	names := slices.Concat(
		h.Glob(DNFConfig),
		h.Glob("/etc/yum.repos.d/*.repo"),
		h.Glob("/etc/yum/repos.d/*.repo"),
		h.Glob("/etc/distro.repos.d/*.repo"),
	)
	return slices.DeleteFunc(names, func(name string) bool { return name == repoPath || path.Base(name)[0] == '.' })
}

func (s Step) planDNF(h *host.Host, src Source, mustInstall bool) (step.Plan, error) {
	plan := step.Plan{Finding: result.OK.Say("dnf has %s", s.title(src))}
	ours := step.File{Path: repoPath, Why: s.title(src), Content: s.dnfDefinition(src), Secret: src.HasSecret()}
	if len(src.URIs) == 0 {
		plan.Message = "dnf has no retired OKE repository"
		ours = step.File{Path: repoPath, Why: "there is no OKE repository to install from"}
	}
	unwanted := func(uri string) bool { return src.unwanted(uri, []string{Suite}) }
	var edits []step.File
	for _, name := range repoFiles(h) {
		text, err := readSource(h, name)
		if err != nil {
			return plan, err
		}
		f := parseRepoFile(text)
		if ids := f.disable(unwanted); len(ids) > 0 {
			edits = append(edits, disableEdit(name, f.lines, ids))
		}
		// Of two files with one id, dnf takes the first, even if it is disabled there.
		if duplicate := f.sections[RepoID]; duplicate != nil && len(src.URIs) > 0 {
			plan.Finding = installObstacle(mustInstall).Because(ReasonSourceConflict,
				"%s:%d defines %s too, and dnf reads only one of them", name, duplicate.header+1, RepoID).
				Fix("Remove that section, or give it another name.")
		}
	}
	if len(src.URIs) > 0 {
		edits = append(edits, osManagementExemption(h)...)
	}
	planPrivateDNFFiles(h, &plan, src)
	_, err := plan.Ensure(h, append(edits, ours)...)
	for i, c := range plan.Changes {
		plan.Changes[i].Diff = passwordLine.ReplaceAllString(c.Diff, "${1}***")
	}
	return plan, err
}

// osManagementExemption keeps Oracle's OS Management, which disables every repository but its own, away from ours.
// Its agent is not restarted, as it also runs the RDMA plugins. Until it reads the list, the step re-enables ours.
func osManagementExemption(h *host.Host) []step.File {
	if !h.Exists(cloudAgentDir) {
		return nil
	}
	listed, name := h.Text(osManagementIgnored), path.Base(repoPath)
	if slices.Contains(strings.Fields(listed), name) {
		return nil
	}
	content := strings.TrimPrefix(listed+"\n"+name+"\n", "\n")
	return []step.File{{
		Path: osManagementIgnored, Content: content, Why: "OS Management leaves the OKE repository alone",
	}}
}

// dnfDefinition sets skip_if_unavailable, so that a mirror that dies later does not break the system's updates.
// Without module_hotfixes, Oracle Linux 8 hides a package that has the name of one in container-tools.
func (s Step) dnfDefinition(src Source) string {
	trust := "gpgcheck=0"
	if s.Settings.SignedBy != "" {
		trust = "gpgcheck=1\ngpgkey=file://" + s.Settings.SignedBy
	}
	uris := strings.ReplaceAll(strings.Join(src.URIs, "\n "), ",", "%2C") // dnf splits a list at commas too
	// dnf logs its URLs where every user can read them, so only okenode's own runs enable one with a secret.
	enabled := 1
	if src.HasSecret() {
		enabled = 0
	}
	const layout = "%s[%s]\nname=OKE %s\nbaseurl=%s\nenabled=%d\nskip_if_unavailable=1\nmodule_hotfixes=1\n%s\n"
	return fmt.Sprintf(layout, step.Header, RepoID, src.minor, uris, enabled, trust)
}
