package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"
)

const year = 365 * 24 * time.Hour

const kubeconfig = `apiVersion: v1
kind: Config
clusters: [{name: lab, cluster: {server: %q, certificate-authority: ca.crt}}]
users: [{name: %q, user: {client-certificate: %q, client-key: %[3]q}}]
contexts: [{name: lab, context: {cluster: lab, user: %[2]q}}]
current-context: lab
`

// NodeCredential returns a node's certificate and key in one PEM, like
// kubelet-client-current.pem. A negative lifetime gives an expired one.
func (c *Cluster) NodeCredential(name string, lifetime time.Duration) ([]byte, error) {
	return c.clientCredential("system:node:"+name, "system:nodes", lifetime)
}

// KubeconfigFor returns the path of a kubeconfig for a user in a group, who may do only what RBAC grants.
func (c *Cluster) KubeconfigFor(user, group string) (string, error) {
	credential, err := c.clientCredential(user, group, year)
	if err != nil {
		return "", err
	}
	path := c.path("user-" + rand.Text())
	return path, errors.Join(os.WriteFile(path+".pem", credential, 0o600), os.WriteFile(path, fmt.Appendf(nil, kubeconfig, c.URL, user, path+".pem"), 0o600))
}

// ServingCertificate is the API server's, for other servers at the cluster's address.
func (c *Cluster) ServingCertificate() (tls.Certificate, error) {
	return tls.LoadX509KeyPair(c.path("server.pem"), c.path("server.pem"))
}

func (c *Cluster) clientCredential(user, group string, lifetime time.Duration) ([]byte, error) {
	cert, key, err := c.issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: user, Organization: []string{group}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, lifetime)
	return slices.Concat(cert, key), err
}

func (c *Cluster) writeCredentials(addresses []string) error {
	caCert, caKey, err := c.issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "okenode lab CA"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, year)
	if err != nil {
		return err
	}
	c.CA = caCert
	if c.authority, err = tls.X509KeyPair(caCert, caKey); err != nil {
		return err
	}
	server := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "kube-apiserver"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	for _, address := range addresses {
		server.IPAddresses = append(server.IPAddresses, net.ParseIP(address))
	}
	serverCert, serverKey, err := c.issue(server, year)
	if err != nil {
		return err
	}
	admin, err := c.clientCredential("admin", "system:masters", year)
	if err != nil {
		return err
	}
	for name, data := range map[string][]byte{
		"ca.crt":     caCert,
		"ca.key":     caKey,
		"server.pem": slices.Concat(serverCert, serverKey),
		"admin.pem":  admin,
		"kubeconfig": fmt.Appendf(nil, kubeconfig, c.URL, "admin", "admin.pem"),
	} {
		if err := os.WriteFile(c.path(name), data, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// issue signs a new key with the cluster's CA, or with itself for the CA.
func (c *Cluster) issue(template *x509.Certificate, lifetime time.Duration) (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	template.NotBefore = time.Now().Add(min(0, lifetime) - time.Hour)
	template.NotAfter = time.Now().Add(lifetime)
	parent, signer := c.authority.Leaf, c.authority.PrivateKey
	if template.IsCA {
		parent, signer = template, key
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}), nil
}
