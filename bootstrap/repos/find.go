package repos

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

var installFile = state.Of[state.Marker](state.Install)

const (
	// defaultAptMirror is the default of Settings.Mirrors.
	defaultAptMirror = "https://odx-oke.objectstorage.us-sanjose-1.oci.customer-oci.com" +
		"/n/odx-oke/b/okn-repositories/o/prod/ubuntu-{codename}/kubernetes-{minor}"
	// defaultRPMMirror takes its place with dnf. It is known from one unsupported script of Oracle's.
	defaultRPMMirror = "https://odx-oke.objectstorage.{region}.oci.customer-oci.com" +
		"/n/odx-oke/b/okn-repositories/o/prod/yum/kubernetes/{minor}/os/$releasever/$basearch"
)

// Source is the OKE repository as it is for one machine and version.
type Source struct {
	distro.Release
	// URIs holds the local repository, if there is one, and then the mirrors.
	URIs []string
	// Untrusted names the config's keys of the mirrors that are left out of URIs for being unsigned http.
	Untrusted []string

	minor     string
	imageOnly bool
	// secretURIs are the mirrors that may have a password or token, also those that are left out of URIs.
	secretURIs []string
	// anyVersion matches each mirror, whatever is filled in.
	anyVersion []*regexp.Regexp
}

// ImageOnly reports whether the node's software has to come with the image, and nothing is installed.
func (s Source) ImageOnly() bool { return s.imageOnly }

// ImageOnly is that of the machine's source.
func (s Settings) ImageOnly(h *host.Host) bool {
	src, _ := s.Find(h, "")
	return src.ImageOnly()
}

// Find works out the source. The error is a finding on a machine that Oracle has no packages for.
func (s Settings) Find(h *host.Host, version string) (Source, error) {
	release, err := distro.Of(h)
	if err != nil {
		return Source{}, err
	}
	src := Source{Release: release, minor: fmt.Sprintf("1.%d", cluster.Minor(version))}
	if local := fill(localRepository, src.Codename, src.minor); h.Exists(local + "/dists") {
		src.URIs = append(src.URIs, "file://"+local)
	}
	mirrors, isDefault := s.Mirrors, slices.Equal(s.Mirrors, []string{defaultAptMirror})
	if isDefault && src.Manager == distro.DNF {
		mirrors = []string{defaultRPMMirror}
	}
	for i, mirror := range mirrors {
		if s.fitsMachine(mirror, release) {
			s.addMirror(&src, i, mirror)
		}
	}
	if usesImage(h, src, isDefault) {
		return Source{Release: release, minor: src.minor, secretURIs: src.secretURIs, imageOnly: true}, nil
	}
	return src, nil
}

func (s Settings) fitsMachine(mirror string, release distro.Release) bool {
	lacksCodename := release.Codename == "" && strings.Contains(mirror, "{codename}")
	lacksRegion := s.Region == "" && strings.Contains(mirror, "{region}")
	return !lacksCodename && !lacksRegion
}

// anyValue turns the placeholders of a quoted mirror into patterns.
var anyValue = strings.NewReplacer(`\{codename\}`, `[a-z]+`, `\{minor\}`, `1\.\d+`, `\{region\}`, `[a-z0-9-]+`)

func (s Settings) addMirror(src *Source, index int, mirror string) {
	uri := strings.ReplaceAll(fill(mirror, src.Codename, src.minor), "{region}", s.Region)
	if IsPrivate(mirror) {
		src.secretURIs = append(src.secretURIs, uri)
	}
	if !s.trusts(mirror) {
		src.Untrusted = append(src.Untrusted, mirrorKey(index))
		return
	}
	if !slices.Contains(src.URIs, uri) {
		src.URIs = append(src.URIs, uri)
	}
	pattern := anyValue.Replace(regexp.QuoteMeta(canonical(mirror)))
	if compiled, err := regexp.Compile("^" + pattern + "$"); err == nil { // it fails only for what is not UTF-8
		src.anyVersion = append(src.anyVersion, compiled)
	}
}

// usesImage decides between the image's own software and an install. Mirrors that the config names mean
// an install, except on Canonical's images, whose packages would clash with Oracle's.
func usesImage(h *host.Host, src Source, defaultMirrors bool) bool {
	noMirrors := len(src.URIs)+len(src.Untrusted) == 0
	if src.Manager == distro.DNF {
		if noMirrors {
			return true
		}
		// Our definition is written before an install, so beside it the software is not the image's.
		return defaultMirrors && !h.Exists(repoPath) && hasSoftwareThatWeDidNotInstall(h)
	}
	status, _ := distro.Packages(h)
	switch {
	case len(status.NodeVersions) > 0:
		return false
	case status.CanonicalVersion != "":
		return true
	case status.Interrupted() || h.Exists(SourcePath): // an install may be half done
		return false
	}
	namesNoMirror := defaultMirrors || noMirrors
	return namesNoMirror && h.Program("oke") != "" && hasSoftwareThatWeDidNotInstall(h)
}

func hasSoftwareThatWeDidNotInstall(h *host.Host) bool {
	return hasKubeletAndCRIO(h) && !h.Exists(installFile.Path)
}

// RecordInstall is called before an install, so that its programs are never taken for the image's own.
func RecordInstall(m *step.Machine) error { return installFile.Save(m, host.V1) }

func hasKubeletAndCRIO(h *host.Host) bool {
	return h.Program("kubelet") != "" && h.Program("crio") != ""
}

// HasSecret reports whether a URL in text carries a password, a query or a token.
func HasSecret(text string) bool { return result.Redact(text) != result.Printable(text) }

// PlainHTTP reports whether a URL is fetched without TLS.
func PlainHTTP(uri string) bool { return strings.HasPrefix(strings.ToLower(uri), "http:") }

func (s Settings) trusts(mirror string) bool {
	return !PlainHTTP(mirror) || s.SignedBy != "" || s.AllowUnsignedHTTP
}

func mirrorKey(index int) string { return fmt.Sprintf("repos.mirrors[%d]", index) }

// Untrusted returns the keys of the mirrors that are unsigned http without the config's consent.
func (s Settings) Untrusted() []string {
	var keys []string
	for i, mirror := range s.Mirrors {
		if !s.trusts(mirror) {
			keys = append(keys, mirrorKey(i))
		}
	}
	return keys
}

// What is wrong with such a mirror, and what to do.
const (
	UntrustedCause  = "an unsigned http:// mirror is not used, as anyone on the network path could install software as root"
	UntrustedRemedy = "Use https://, or set repos.signedBy, or accept the risk with repos.allowUnsignedHTTP: true."
)

// UntrustedFinding is the verdict on the mirrors with these keys.
func UntrustedFinding(state result.State, keys []string) result.Finding {
	return state.Because(ReasonUnsignedHTTPMirror, "%s: %s", strings.Join(keys, ", "), UntrustedCause).Fix(UntrustedRemedy)
}
