package packages

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/dpkg"
	"okenode/probes/host"
	"okenode/probes/result"
)

// Download is the download step: it fetches all that the install needs, so that the install
// does not begin unless it can end.
type Download struct {
	Apt
	// deadSource is apt's complaint about a source that is not ours.
	deadSource string
	// justFetched spares the plan that follows a download two runs of apt.
	justFetched bool
}

// Plan uses no network.
func (d *Download) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	status, verdict, err := d.survey(h)
	if verdict != nil {
		return step.Only(result.OK.Say("nothing to download"))
	}
	plan := step.Plan{Finding: result.OK.Say("%s is downloaded", d.name())}
	if d.deadSource != "" {
		plan.Finding = result.Warning.Because("UnrelatedSourceFailed", "a source that is not OKE's fails, and is left alone: %s", d.deadSource)
	}
	justFetched := d.justFetched
	if d.justFetched = false; err == nil && (justFetched || d.downloaded(ctx, h, status)) {
		return plan, nil
	}
	plan.Add(result.Safe, "download "+d.name()+" and what it needs", func(ctx context.Context, m *step.Machine) error {
		dead, err := d.refresh(ctx, m)
		if err != nil {
			return err
		}
		if err := d.guard(ctx, m.Host, status); err != nil {
			if len(dead) > 0 && result.Of(err, "", "").Reason == "PackageNotFound" {
				return unreachable(err.Error()+", and another OKE repository does not answer", dead)
			}
			return err
		}
		_, err = d.run(ctx, m, "download", d.install(status, "--download-only", "-o", "Debug::NoLocking=true"))
		d.justFetched = err == nil
		return err
	})
	return plan, err
}

// toFetch matches what --print-uris lists, unless it is read in place from a local repository.
var toFetch = regexp.MustCompile(`(?m)^'(https?|mirror[a-z+]*|ftp):`)

func (d *Download) downloaded(ctx context.Context, h *host.Host, status dpkg.Status) bool {
	if !h.Exists(archiveDir + "/partial") {
		return false
	}
	uris, err := d.dryRun(ctx, h, status, "--print-uris")
	// A local repository leaves nothing to fetch even for an install that would be refused.
	return err == nil && !toFetch.MatchString(uris) && d.guard(ctx, h, status) == nil
}

var (
	// The Err lines count too: once one source lacks a Release file, apt's summary leaves out the others.
	complaint = regexp.MustCompile(`(?m)^(Err:\d+ .*(\n .*)?|[EW]: (Failed to fetch|The repository|GPG error|OpenPGP signature).*)$`)
	userInfo  = regexp.MustCompile(`^[a-z]+:/*([^/@]*@)?`)
)

// refresh succeeds if one of our URIs answers, and returns apt's complaints about the others.
// apt's exit status cannot tell: it fails for any dead source,
// and succeeds with a stale index when a server is unreachable.
func (d *Download) refresh(ctx context.Context, m *step.Machine) (ours []string, err error) {
	src, err := d.Repos.Find(m.Host, d.Version)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(m.Path(archiveDir+"/partial"), 0o755); err != nil {
		return nil, err
	}
	out, err := d.run(ctx, m, "download", []string{"apt-get", "update", "--quiet", "-o", "Acquire::Retries=1", "-o", "Acquire::Languages=none"})
	complaints := complaint.FindAllString(out, -1)
	if _, ran := errors.AsType[*host.ExitError](err); err != nil && (!ran || len(complaints) == 0) {
		return nil, err
	}
	for i, c := range complaints {
		complaints[i] = strings.Join(strings.Fields(c), " ")
	}
	for _, uri := range src.URIs {
		mentions := regexp.MustCompile(regexp.QuoteMeta(userInfo.ReplaceAllString(uri, "")) + `(/dists/|/? )`).MatchString
		if i := slices.IndexFunc(complaints, mentions); i >= 0 {
			ours = append(ours, complaints[i])
			complaints = slices.DeleteFunc(complaints, mentions)
		}
	}
	d.deadSource = ""
	if len(complaints) > 0 {
		d.deadSource = host.Tail(complaints[0], 1)
	}
	if len(ours) > 0 && len(ours) == len(src.URIs) {
		return nil, unreachable("no OKE repository answers", ours)
	}
	return ours, nil
}

func unreachable(what string, complaints []string) error {
	return result.Waiting.Because("RepositoryUnreachable", "%s: %s", what, host.Tail(strings.Join(complaints, "\n"), len(complaints))).
		Fix("Check the route or the proxy to it, and repos.mirrors. okenode keeps trying.").Err()
}
