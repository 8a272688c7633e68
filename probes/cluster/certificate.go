package cluster

import (
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
)

// Certificate is a node's client certificate.
type Certificate struct {
	Node string
	cert *x509.Certificate
}

// ParseCertificate finds one among PEM blocks. Its Node is empty if there is none.
func ParseCertificate(data []byte) Certificate {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			if name, ok := strings.CutPrefix(cert.Subject.CommonName, "system:node:"); ok {
				return Certificate{Node: name, cert: cert}
			}
		}
	}
	return Certificate{}
}

// PEM returns the certificate alone, or "" if there is none.
func (c Certificate) PEM() string {
	if c.cert == nil {
		return ""
	}
	return string(CA{c.cert}.PEM())
}

// SignedBy ignores the dates: kubelet replaces a certificate that has expired by itself.
func (c Certificate) SignedBy(ca CA) bool {
	if c.cert == nil {
		return false
	}
	return slices.ContainsFunc(ca, func(parent *x509.Certificate) bool {
		return c.cert.CheckSignatureFrom(parent) == nil
	})
}
