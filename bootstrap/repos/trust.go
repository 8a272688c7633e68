package repos

import (
	"fmt"
	"strings"

	"okenode/probes/result"
)

// UntrustedCause says what is wrong with an unsigned http mirror.
const UntrustedCause = "an unsigned http:// mirror is not used, " +
	"as anyone on the network path could install software as root"

// UntrustedRemedy says what to do about it.
const UntrustedRemedy = "Use https://, or set repos.signedBy, or accept the risk with repos.allowUnsignedHTTP: true."

// PlainHTTP reports whether a URL is fetched without TLS.
func PlainHTTP(uri string) bool { return strings.HasPrefix(strings.ToLower(uri), "http:") }

func (s Settings) trusts(mirror string) bool {
	protected := !PlainHTTP(mirror) || s.SignedBy != ""
	return protected || s.AllowUnsignedHTTP
}

func mirrorKey(index int) string { return fmt.Sprintf("repos.mirrors[%d]", index) }

// Untrusted returns the config keys of the mirrors that are unsigned http, unless the config allows those.
func (s Settings) Untrusted() []string {
	var keys []string
	for i, mirror := range s.Mirrors {
		if !s.trusts(mirror) {
			keys = append(keys, mirrorKey(i))
		}
	}
	return keys
}

// UntrustedFinding is the finding for the mirrors with these config keys.
func UntrustedFinding(state result.State, keys []string) result.Finding {
	return state.Because(ReasonUnsignedHTTPMirror, "%s: %s", strings.Join(keys, ", "), UntrustedCause)
}
