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
	"okenode/probes/state"
)

var installFile = state.Of[state.Marker](state.Install)

const (
	// defaultAptMirror is the default of Settings.Mirrors.
	defaultAptMirror = "https://odx-oke.objectstorage.us-sanjose-1.oci.customer-oci.com" +
		"/n/odx-oke/b/okn-repositories/o/prod/ubuntu-{codename}/kubernetes-{minor}"
	// defaultRPMMirror replaces it for dnf. Its only source is a script that Oracle does not support.
	defaultRPMMirror = "https://odx-oke.objectstorage.{region}.oci.customer-oci.com" +
		"/n/odx-oke/b/okn-repositories/o/prod/yum/kubernetes/{minor}/os/$releasever/$basearch"
)

// Source is the OKE repository for one machine and one Kubernetes version.
type Source struct {
	distro.Release
	// URIs holds the local repository, if there is one, and then the mirrors.
	URIs []string
	// Untrusted holds the config keys of the mirrors that are left out of URIs because they are unsigned http.
	Untrusted []string

	minor     string
	imageOnly bool
	// secretURIs are the mirrors that may have a password or token, also those that are left out of URIs.
	secretURIs []string
	// anyVersion matches each mirror's URL for any release, version and region.
	anyVersion []*regexp.Regexp
}

// ImageOnly reports whether the node's software has to come with the image, and nothing is installed.
func (s Source) ImageOnly() bool { return s.imageOnly }

// ImageOnly reports the same for this machine's source.
func (s Settings) ImageOnly(h *host.Host) bool {
	src, _ := s.Find(h, "")
	return src.ImageOnly()
}

// Find returns the source for a version. On a machine that Oracle has no packages for, the error is a finding.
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

// fitsMachine reports whether every placeholder of the mirror has a value here.
func (s Settings) fitsMachine(mirror string, release distro.Release) bool {
	lacksCodename := release.Codename == "" && strings.Contains(mirror, "{codename}")
	lacksRegion := s.Region == "" && strings.Contains(mirror, "{region}")
	return !lacksCodename && !lacksRegion
}

// anyValue turns the placeholders in a regexp-quoted mirror into patterns.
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

// usesImage reports whether the node runs the image's own software, so that nothing is installed.
// Mirrors in the config mean an install, except on Canonical's images, whose packages would clash with Oracle's.
func usesImage(h *host.Host, src Source, defaultMirrors bool) bool {
	noMirrors := len(src.URIs)+len(src.Untrusted) == 0
	if src.Manager == distro.DNF {
		if noMirrors {
			return true
		}
		// Our definition is written before an install, so if it exists the software is not the image's.
		if !defaultMirrors || h.Exists(repoPath) {
			return false
		}
		return hasPreinstalledSoftware(h)
	}

	status, _ := distro.Packages(h)
	switch {
	case len(status.NodeVersions) > 0:
		return false
	case status.CanonicalVersion != "":
		return true
	case status.Interrupted() || h.Exists(SourcePath): // an install may be half done
		return false
	case !defaultMirrors && !noMirrors: // the config names its own mirrors
		return false
	}
	return h.Program("oke") != "" && hasPreinstalledSoftware(h)
}

// hasPreinstalledSoftware reports whether kubelet and CRI-O are there, and okenode did not install them.
func hasPreinstalledSoftware(h *host.Host) bool {
	installed := h.Program("kubelet") != "" && h.Program("crio") != ""
	return installed && !h.Exists(installFile.Path)
}

// RecordInstall is called before an install, so that its programs are never mistaken for the image's own.
func RecordInstall(m *step.Machine) error { return installFile.Save(m, state.Marker{}) }
