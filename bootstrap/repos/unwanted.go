package repos

import (
	"regexp"
	"slices"
	"strings"
)

var (
	retiredBucket = regexp.MustCompile(`hpc_limited_availability|oke_node_repo|oke_node_packages`)
	// oracleDebs captures the codename and the minor version.
	oracleDebs = regexp.MustCompile(
		`(?:okn-repositories|oke-node-client-packages|odx-oke).*/ubuntu-([a-z]+)/kubernetes-(1\.\d+)$`)
	// oracleRPMs and canonicalPPA capture the minor version.
	oracleRPMs   = regexp.MustCompile(`okn-repositories.*/yum/kubernetes/(1\.\d+)/`)
	canonicalPPA = regexp.MustCompile(`/cloud-images/oke-(1\.\d+)/`)

	schemeAndUser = regexp.MustCompile(`^[a-z+]+:/*([^/@]*@)?`)
)

// canonical returns a URI as apt compares it: without scheme, user or trailing slash.
func canonical(uri string) string {
	return strings.TrimRight(schemeAndUser.ReplaceAllString(uri, ""), "/")
}

// unwanted reports whether someone else's source must be disabled: it is a duplicate of ours, an OKE
// repository of another version or release, or a retired bucket.
func (s Source) unwanted(uri string, suites []string) bool {
	location := canonical(uri)
	if slices.ContainsFunc(s.URIs, func(ours string) bool { return canonical(ours) == location }) {
		return slices.Contains(suites, Suite)
	}
	if match := oracleDebs.FindStringSubmatch(location); match != nil {
		codename, minor := match[1], match[2]
		return codename != s.Codename || minor != s.minor
	}
	for _, layout := range []*regexp.Regexp{canonicalPPA, oracleRPMs} {
		if match := layout.FindStringSubmatch(location + "/"); match != nil {
			// An image's own repository is right for it, whatever version the config asks for.
			return match[1] != s.minor && !s.imageOnly
		}
	}
	for _, mirror := range s.anyVersion {
		if mirror.MatchString(location) {
			return true
		}
	}
	return retiredBucket.MatchString(strings.ToLower(location))
}
