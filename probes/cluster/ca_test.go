package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"okenode/probes/internal/probetest"
)

type identity struct {
	tls.Certificate
	certPEM, keyPEM string
}

// issue signs a certificate for this machine's loopback. Without a parent it is a CA.
func issue(t *testing.T, name string, parent *identity, edits ...func(*x509.Certificate)) identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	probetest.Must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: parent == nil, BasicConstraintsValid: true,
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(2120, 1, 2, 0, 0, 0, 0, time.UTC),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	for _, edit := range edits {
		edit(template)
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if parent != nil {
		signer = parent.Certificate
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	probetest.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	probetest.Must(t, err)
	id := identity{
		certPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		keyPEM:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
	id.Certificate, err = tls.X509KeyPair([]byte(id.certPEM), []byte(id.keyPEM))
	probetest.Must(t, err)
	return id
}

func b64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

func body(pemText string) string {
	return regexp.MustCompile(`-----.*\n`).ReplaceAllString(pemText, "")
}

func TestEveryPastedFormOfACABecomesOneLineOfBase64PEM(t *testing.T) {
	ca := issue(t, "cluster", nil)
	text := ca.certPEM
	wrapped := regexp.MustCompile(`.{76}`).ReplaceAllString(b64(text), "$0\n")
	for name, input := range map[string]string{
		"PEM":                   text,
		"PEM with CRLF":         strings.ReplaceAll(text, "\n", "\r\n"),
		"PEM folded":            strings.ReplaceAll(text, "\n", " "),
		"PEM indented":          "    " + strings.ReplaceAll(text, "\n", "\n    "),
		"PEM as a JSON string":  fmt.Sprintf("%q", text),
		"PEM after a comment":   "subject=CN = cluster\n" + text,
		"PEM without headers":   body(text),
		"DER":                   string(ca.Leaf.Raw),
		"base64":                b64(text),
		"base64 with a newline": b64(text) + "\n",
		"base64 quoted":         `"` + b64(text) + `"`,
		"base64 wrapped":        wrapped,
		"base64 with CRLF":      strings.ReplaceAll(wrapped, "\n", "\r\n"),
		"base64 twice":          b64(b64(text) + "\n"),
	} {
		if got, err := ParseCA([]byte(input)); err != nil || got.Base64() != b64(text) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestABundleKeepsAndDescribesEveryCertificate(t *testing.T) {
	old, next := issue(t, "old", nil), issue(t, "next", nil)
	got, err := ParseCA([]byte(b64(old.certPEM + "\n" + next.certPEM)))
	probetest.Must(t, err)
	want := fmt.Sprintf("CN=old, expires 2120-01-02, SHA-256 %x; CN=next, expires 2120-01-02, SHA-256 %x",
		sha256.Sum256(old.Leaf.Raw), sha256.Sum256(next.Leaf.Raw))
	if string(got.PEM()) != old.certPEM+next.certPEM || got.String() != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhatIsNoCAIsRefusedWithoutBeingQuoted(t *testing.T) {
	ca := issue(t, "cluster", nil)
	text := ca.certPEM
	for name, c := range map[string]struct {
		input string
		want  error
	}{
		"PEM cut short":         {text[:200], errDamaged},
		"PEM missing a line":    {text[:93] + text[158:], errDamaged},
		"second PEM cut short":  {text + text[:200], errDamaged},
		"base64 cut short":      {b64(text)[:300], errDamaged},
		"base64 cut mid-symbol": {b64(text)[:301], errDamaged},
		"body cut short":        {body(text)[:200], errDamaged},
		"null":                  {"null", ErrNotCA},
		"empty":                 {"", ErrNotCA},
		"a path":                {"/home/ubuntu/clusters/production/ashburn/certificates/ca.crt", ErrNotCA},
		"key":                   {ca.keyPEM, errKey},
		"key in base64":         {b64(ca.keyPEM), errKey},
		"key without headers":   {body(ca.keyPEM), errKey},
		"certificate and key":   {text + ca.keyPEM, errKey},
	} {
		if _, err := ParseCA([]byte(c.input)); !errors.Is(err, c.want) || err.Error() != c.want.Error() {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
