package cluster

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// CA is the certificates that the cluster's API server is trusted by.
type CA []*x509.Certificate

// CAHint says where to get a CA.
const CAHint = "give the certificate-authority-data of the cluster's kubeconfig, " +
	"a PEM certificate, or the path of either"

var (
	// ErrNotCA is text that is no form of a certificate, so it may be a path.
	ErrNotCA = errors.New("is not a certificate; " + CAHint)

	errKey     = errors.New("holds a private key, which must not leave its owner; " + CAHint)
	errDamaged = errors.New("is cut short or damaged; copy it again, whole")

	// Matching the body ourselves admits a PEM whose line breaks were folded or indented.
	pemBlock    = regexp.MustCompile(`-----BEGIN[\s\p{Zs}]+CERTIFICATE-----([^-]*)-----END[\s\p{Zs}]+CERTIFICATE-----`)
	base64Noise = regexp.MustCompile(`\\[rn]|[\s\p{Zs}="']`)
)

// ParseCA takes PEM, DER, or either in up to three layers of base64. Its errors never quote the input.
func ParseCA(data []byte) (CA, error) {
	for range 4 {
		if bytes.Contains(data, []byte("PRIVATE KEY")) || isKey(data) {
			return nil, errKey
		}
		if bytes.Contains(data, []byte("-----BEGIN")) {
			return parsePEM(data)
		}
		if IsDER(data) {
			return parseDER(data)
		}
		decoded, err := unbase64(data)
		// A long start that decodes is base64 with damage further on, which the next round reports.
		notBase64 := err != nil && len(decoded) < 32
		if notBase64 || len(decoded) == 0 {
			break
		}
		data = decoded
	}
	return nil, ErrNotCA
}

// IsDER reports whether data starts as a DER sequence of a certificate's size.
func IsDER(data []byte) bool { return bytes.HasPrefix(data, []byte{0x30, 0x82}) }

func unbase64(data []byte) ([]byte, error) {
	return base64.RawStdEncoding.AppendDecode(nil, base64Noise.ReplaceAll(data, nil))
}

func isKey(der []byte) bool {
	_, pkcs8 := x509.ParsePKCS8PrivateKey(der)
	_, pkcs1 := x509.ParsePKCS1PrivateKey(der)
	_, ec := x509.ParseECPrivateKey(der)
	return pkcs8 == nil || pkcs1 == nil || ec == nil
}

func parseDER(der []byte) (CA, error) {
	certs, err := x509.ParseCertificates(der)
	if err != nil || len(certs) == 0 {
		return nil, errDamaged
	}
	return certs, nil
}

func parsePEM(data []byte) (CA, error) {
	blocks := pemBlock.FindAllSubmatch(data, -1)
	if len(blocks) != bytes.Count(data, []byte("-----BEGIN")) {
		return nil, errDamaged
	}
	var all []byte
	for _, block := range blocks {
		der, err := unbase64(block[1])
		if err != nil {
			return nil, errDamaged
		}
		all = append(all, der...)
	}
	return parseDER(all)
}

// PEM returns the certificates as a file holds them.
func (ca CA) PEM() []byte {
	var out []byte
	for _, c := range ca {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
	}
	return out
}

// Base64 returns the one line that `oke bootstrap` takes.
func (ca CA) Base64() string { return base64.StdEncoding.EncodeToString(ca.PEM()) }

// Fingerprint returns the first certificate's SHA-256.
func (ca CA) Fingerprint() string { return fmt.Sprintf("%x", sha256.Sum256(ca[0].Raw)) }

// String lets a person tell whether this is the CA they meant.
func (ca CA) String() string {
	var each []string
	for i, c := range ca {
		each = append(each, fmt.Sprintf("%s, expires %s, SHA-256 %s",
			c.Subject, c.NotAfter.Format(time.DateOnly), ca[i:].Fingerprint()))
	}
	return strings.Join(each, "; ")
}
