package module

import (
	"bytes"
	"compress/zlib"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/result"
)

// maxEntitlementData leaves room for a certificate that lists all of Red Hat's repositories.
const maxEntitlementData = 16 << 20

var redHatKernel = regexp.MustCompile(`\.el(\d+).*\.(x86_64|aarch64)`)

// subscription is what a Red Hat host's entitlement certificates add up to.
type subscription struct {
	certificates, current int
	// lacks names the repositories that no current certificate grants, by how their labels start.
	lacks []string
}

// readSubscription returns nil for a host that needs none.
func readSubscription(h *host.Host, release string) (*subscription, error) {
	id := distro.OSRelease(h)["ID"]
	// A cloud's update service, RHUI, needs no entitlement.
	isRHUI := func(repo string) bool { return strings.Contains(h.Text(repo), "rhui") }
	isRedHat := id == "rhel" || id == "rhcos"
	if !isRedHat || slices.ContainsFunc(h.Glob("/etc/yum.repos.d/*.repo"), isRHUI) {
		return nil, nil
	}
	var s subscription
	if m := redHatKernel.FindStringSubmatch(release); m != nil {
		product := "rhel-" + m[1] + "-for-" + m[2]
		s.lacks = []string{product + "-baseos", product + "-appstream"}
	}
	var unreadable error
	for _, file := range h.Glob("/etc/pki/entitlement/*.pem") {
		if strings.HasSuffix(file, "-key.pem") {
			continue
		}
		s.certificates++
		current, labels, err := readEntitlement(h, file)
		if err != nil {
			unreadable = fmt.Errorf("cannot read the entitlement %s: %w", file, err)
			continue
		}
		if current {
			s.current++
			s.lacks = slices.DeleteFunc(s.lacks, func(repo string) bool { return grants(labels, repo) })
		}
	}
	_, insufficient := s.obstacle()
	if insufficient && unreadable != nil { // the unreadable certificate may be the one that grants access
		return nil, unreadable
	}
	return &s, nil
}

// grants reports whether a certificate with these repository labels gives access to repo.
func grants(labels []string, repo string) bool {
	if len(labels) == 0 {
		return true // a content-access certificate may list nothing and grant everything
	}
	return slices.ContainsFunc(labels, func(label string) bool { return strings.HasPrefix(label, repo) })
}

// readEntitlement returns whether a certificate has yet to expire, and the labels of its repositories.
func readEntitlement(h *host.Host, file string) (current bool, labels []string, err error) {
	text, err := h.Read(file)
	if err != nil {
		return false, nil, err
	}
	blocks := map[string][]byte{}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks[block.Type] = block.Bytes
	}
	certificate, err := x509.ParseCertificate(blocks["CERTIFICATE"])
	if err != nil || h.Now().After(certificate.NotAfter) {
		return false, nil, err
	}
	packed, ok := blocks["ENTITLEMENT DATA"]
	if !ok {
		return true, nil, nil
	}
	unpacked, err := zlib.NewReader(bytes.NewReader(packed))
	if err != nil {
		return false, nil, err
	}
	var data struct {
		Products []struct{ Content []struct{ Label string } }
	}
	if json.NewDecoder(io.LimitReader(unpacked, maxEntitlementData)).Decode(&data) != nil {
		return false, nil, errors.New("its data is damaged or too large")
	}
	for _, product := range data.Products {
		for _, content := range product.Content {
			labels = append(labels, content.Label)
		}
	}
	return true, labels, nil
}

// obstacle returns what keeps the host from Red Hat's repositories, if anything does.
func (s subscription) obstacle() (finding result.Finding, found bool) {
	switch {
	case s.certificates == 0:
		return result.Warning.Because(ReasonEntitlementMissing,
			"this Red Hat host has no entitlement in /etc/pki/entitlement"), true
	case s.current == 0:
		return result.Warning.Because(ReasonEntitlementExpired, "this host's Red Hat entitlement has expired"), true
	case len(s.lacks) > 0:
		return result.Warning.Because(ReasonEntitlementLacksRepos,
			"this host's Red Hat entitlement lacks %s", strings.Join(s.lacks, " and ")), true
	}
	return result.Finding{}, false
}
