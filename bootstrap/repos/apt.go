package repos

import (
	"fmt"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

const (
	// SourcePath is apt's one definition of the OKE repository.
	SourcePath = "/etc/apt/sources.list.d/okenode.sources"

	// Suite is the one that Oracle's repositories have.
	Suite = "stable"
	// localRepository is baked into some images.
	localRepository = "/opt/oke-node-client-packages/ubuntu-{codename}/kubernetes-{minor}"
)

func (s Step) planApt(h *host.Host, src Source, installed bool) (step.Plan, error) {
	files, err := readSources(h)
	if err != nil {
		return step.Plan{}, err
	}
	trust := "Trusted: yes"
	if s.Settings.SignedBy != "" {
		trust = "Signed-By: " + s.Settings.SignedBy
	}
	plan := step.Plan{Finding: result.OK.Say("apt has %s", s.title(src))}
	var edits []step.File
	for _, f := range files {
		if uris := f.disable(src.unwanted); len(uris) > 0 {
			edits = append(edits, disabling(f.path, f.lines, uris))
		}
	}
	// Ours comes last: beside a twin that is not yet disabled, it would break apt.
	if len(src.URIs) > 0 {
		edits = append(edits, step.File{
			Path: SourcePath, Why: s.title(src),
			Content: fmt.Sprintf("%sTypes: deb\nURIs: %s\nSuites: %s\nComponents: main\n%s\n", step.Header, strings.Join(src.URIs, " "), Suite, trust),
		})
	}
	if clash := conflict(files); clash != "" {
		plan.Finding = conflictState(installed).Because("SourceConflict", "apt refuses all sources: %s", clash).Fix("Remove one of the two. Neither is OKE's, so okenode leaves them alone.")
	} else if len(src.URIs) == 0 && !installed {
		plan.Finding = result.Blocked.Because("NoRepository", "repos.mirrors is empty and %s has no dists directory", fill(localRepository, src.Codename, src.minor)).
			Fix("Add a mirror, or copy the repository there.")
	}
	_, err = plan.Ensure(h, edits...)
	return plan, err
}
