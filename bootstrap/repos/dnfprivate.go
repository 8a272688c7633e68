package repos

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// dnfFiles may hold a mirror's URL: dnf's logs, our definition, and the copy of it that OS Management makes.
var dnfFiles = []string{"/var/log/dnf*.log*", DNFCache + "/dnf*.log*", repoPath + "*"}

// readableByOthers is the mode bits that let the group or everyone read a file.
const readableByOthers = 0o044

// HasSecret reports whether any of the URIs may carry a password or token.
func (s Source) HasSecret() bool { return slices.ContainsFunc(s.URIs, s.isPrivate) }

var exposedFilesQuery = host.Query[[]string]{ID: "dnf.exposed-files"}

// planPrivateDNFFiles makes each file that shows a mirror's secret readable only by root.
func planPrivateDNFFiles(h *host.Host, plan *step.Plan, src Source) {
	var secrets []string
	for _, uri := range src.secretURIs {
		secrets = append(secrets, secretsOf(uri)...)
		if len(PrivateWords(uri)) > 0 {
			location, _, _ := strings.Cut(canonical(uri), "$") // dnf logs it with the variables filled in
			secrets = append(secrets, location)
		}
	}
	if len(secrets) == 0 {
		return
	}
	exposed, _ := exposedFilesQuery.Get(h, "", func(h *host.Host) ([]string, error) {
		return readableFilesWith(h, secrets), nil
	})
	for _, name := range exposed {
		summary := "let only root read " + name + ": it has a mirror's password or token"
		plan.Add(result.Safe, summary, func(_ context.Context, m *step.Machine) error {
			return os.Chmod(m.Path(name), 0o600)
		})
	}
}

func readableFilesWith(h *host.Host, secrets []string) []string {
	var found []string
	for _, pattern := range dnfFiles {
		for _, name := range h.Glob(pattern) {
			info, err := os.Stat(h.Path(name))
			if err != nil || info.Mode().Perm()&readableByOthers == 0 {
				continue
			}
			text := h.Text(name)
			if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) }) {
				found = append(found, name)
			}
		}
	}
	return found
}

// secretsOf returns the parts of a URL that result.Redact hides.
func secretsOf(uri string) []string {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(result.Redact(uri)), regexp.QuoteMeta(result.Hidden), "(.+)")
	compiled, err := regexp.Compile("^" + pattern + "$")
	if err != nil { // it fails only for what is not UTF-8
		return nil
	}
	parts := compiled.FindStringSubmatch(uri)
	if parts == nil {
		return nil
	}
	return parts[1:]
}
