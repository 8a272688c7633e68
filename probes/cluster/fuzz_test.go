package cluster

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"math/big"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// FuzzCA wants a CA to be the same in each of its forms, and an error never to quote what may be a key.
func FuzzCA(f *testing.F) {
	key, template := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{strings.Repeat("a", 60)}}
	der, certErr := x509.CreateCertificate(nil, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		f.Fatal(err)
	}
	certPEM, keyPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	for _, seed := range [][]byte{der, keyDER, certPEM, slices.Concat(certPEM, certPEM), certPEM[:200]} {
		f.Add(seed)
		f.Add(base64.StdEncoding.AppendEncode(nil, seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := ParseCA(slices.Concat(data, keyPEM)); !errors.Is(err, errKey) {
			t.Errorf("with a key after it: %v", err)
		}
		ca, err := ParseCA(data)
		if err != nil {
			if !slices.Contains([]error{ErrNotCA, errKey, errDamaged}, err) {
				t.Errorf("the error is %v", err)
			}
			return
		}
		text := string(ca.PEM())
		for _, form := range []string{ca.Base64(), `"` + ca.Base64() + "\"\n", "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", `\n`), strings.ReplaceAll(text, "\n", " ")} {
			if again, err := ParseCA([]byte(form)); err != nil || !bytes.Equal(again.PEM(), ca.PEM()) || again.String() != ca.String() {
				t.Errorf("%q gives %v, %v", form, again, err)
			}
		}
	})
}

// FuzzEndpoint wants a host that is itself again, in a URL too, and that no program takes for a flag.
func FuzzEndpoint(f *testing.F) {
	for _, seed := range []string{"10.0.0.10", " HTTPS://Api.Example.com.:6443/ ", "[fd00::1]:443", "::ffff:10.0.0.1", "a@b", "None:6443"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		host, port, err := ParseEndpoint(text)
		if err != nil {
			return
		}
		address := Settings{Endpoint: host, Port: max(port, 1)}.URL()
		if u, err := url.Parse(address); err != nil || u.Hostname() != host || host[0] == '-' {
			t.Errorf("%q makes %s: %v", host, address, err)
		}
		for _, form := range []string{host, address} {
			if again, _, err := ParseEndpoint(form); again != host {
				t.Errorf("%q gives %q, %v; want %q", form, again, err, host)
			}
		}
	})
}

func TestALogGivenAsAKubeconfigIsNotDecoded(t *testing.T) {
	log := bytes.Repeat([]byte("gpu-1 kernel: something\n"), 1000)
	if allocations := testing.AllocsPerRun(1, func() { _, _ = ParseKubeconfig(log) }); allocations > 10 {
		t.Errorf("it takes %v allocations", allocations)
	}
}
