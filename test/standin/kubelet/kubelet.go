// Package kubelet is a stand-in for the files that a joined kubelet leaves on its machine.
package kubelet

import (
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"testing"
	"time"

	"okenode/probes/cluster"
	"okenode/test/fakehost"
)

// Certificate returns a self-signed CA certificate as PEM, always the same for one name.
func Certificate(t testing.TB, name string) string {
	t.Helper()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	cert := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(nil, cert, cert, key.Public(), key)
	if err != nil {
		t.Error(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

// Join makes the machine the node 10.0.1.5.
func Join(t testing.TB, h *fakehost.Host) {
	t.Helper()
	h.WriteFile(cluster.KubeletConfig, "{}")
	h.WriteFile("/var/lib/kubelet/pki/kubelet-client-current.pem", Certificate(t, "system:node:10.0.1.5"))
}
