package cluster

import (
	"crypto/x509"
	"errors"
	"testing"
	"time"

	"okenode/probes/internal/probetest"
)

type files = probetest.Files

func kubeconfigWith(user string) string {
	return "clusters: [{cluster: {server: 'https://10.0.0.10:6443', certificate-authority: /etc/kubernetes/ca.crt}}]\nusers: [{user: {" + user + "}}]"
}

func TestTheNodeNameComesFromKubeletsCertificate(t *testing.T) {
	ca := issue(t, "cluster", nil)
	byIP, renamed := issue(t, "system:node:10.0.1.7", &ca), issue(t, "system:node:gpu-node-7", &ca)
	rotating := kubeconfigWith("client-certificate: " + rotatingPEM + ", client-key: " + rotatingPEM)
	inline := kubeconfigWith("client-certificate-data: " + b64(renamed.certPEM) + ", client-key-data: " + b64(renamed.keyPEM))
	base := files{
		"/etc/hostname": "GPU-Node-7.example.invalid", "/etc/kubernetes/ca.crt": ca.certPEM, KubeletConfig: "{}",
		rotatingPEM: "-> /var/lib/kubelet/pki/dated.pem", "/var/lib/kubelet/pki/dated.pem": byIP.certPEM + byIP.keyPEM,
	}
	for name, c := range map[string]struct {
		files           files
		setting         string
		node, cert, key string
	}{
		"through the link": {files{defaultKubeconfig: rotating}, "", "10.0.1.7", byIP.certPEM + byIP.keyPEM, byIP.certPEM + byIP.keyPEM},
		"inline":           {files{defaultKubeconfig: inline}, "", "gpu-node-7", renamed.certPEM, renamed.keyPEM},
		"by the setting":   {files{defaultKubeconfig: rotating, "/k": inline}, "/k", "gpu-node-7", renamed.certPEM, renamed.keyPEM},
		"relative files": {files{
			defaultKubeconfig: kubeconfigWith("client-certificate: c, client-key: k"), "/etc/kubernetes/c": renamed.certPEM, "/etc/kubernetes/k": renamed.keyPEM,
		}, "", "gpu-node-7", renamed.certPEM, renamed.keyPEM},
		"by a drop-in": {files{
			"/etc/systemd/system/kubelet.service.d/00.conf": `Environment="A=--bootstrap-kubeconfig=/b --kubeconfig /k"`, "/k": inline,
		}, "", "gpu-node-7", renamed.certPEM, renamed.keyPEM},
		"by the command line": {files{
			"/proc/7/comm": "kubelet\n", "/proc/7/cmdline": "kubelet\x00--kubeconfig\x00/k\x00--v=2\x00", "/k": inline,
		}, "", "gpu-node-7", renamed.certPEM, renamed.keyPEM},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := Kubelet{Host: probetest.Host(t, base.With(c.files)), Kubeconfig: c.setting}.Credential()
			probetest.Must(t, err)
			if got.Node != c.node || string(got.Cert) != c.cert || string(got.Key) != c.key || string(got.CA) != ca.certPEM || got.Server != "https://10.0.0.10:6443" {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestJoinedIsReadFromTheHost(t *testing.T) {
	node, admin := issue(t, "system:node:10.0.1.7", nil), issue(t, "admin", nil)
	pair := node.certPEM + node.keyPEM
	withCA := files{defaultKubeconfig: kubeconfigWith(""), "/etc/kubernetes/ca.crt": "CA"}
	for name, c := range map[string]struct {
		files  files
		joined bool
		err    string
	}{
		"blank machine":            {},
		"leftover certificate":     {files: files{rotatingPEM: pair}},
		"certificate not issued":   {files: withCA},
		"dangling link":            {files: withCA.With(files{rotatingPEM: "-> gone.pem"})},
		"kubeconfig not found":     {files: files{KubeletConfig: "{}", rotatingPEM: pair}, joined: true},
		"key before certificate":   {files: withCA.With(files{rotatingPEM: node.keyPEM + node.certPEM}), joined: true},
		"damaged kubeconfig":       {files: files{defaultKubeconfig: "{"}, err: "kubelet.conf: not a kubeconfig"},
		"unreadable certificate":   {files: withCA.With(files{rotatingPEM + "/x": ""}), err: "is a directory"},
		"CA file gone":             {files: files{defaultKubeconfig: kubeconfigWith(""), rotatingPEM: pair}, err: "ca.crt"},
		"certificate not a node's": {files: withCA.With(files{rotatingPEM: admin.certPEM}), err: "is not a node's"},
	} {
		t.Run(name, func(t *testing.T) {
			k := Kubelet{Host: probetest.Host(t, c.files)}
			joined, err := k.Joined()
			if joined != c.joined {
				t.Errorf("joined is %v", joined)
			}
			if c.err != "" {
				probetest.WantError(t, err, c.err)
				return
			}
			probetest.Must(t, err)
			if _, err := k.Credential(); errors.Is(err, ErrNotJoined) == c.joined {
				t.Errorf("the credential's error is %v", err)
			}
		})
	}
}

func TestACertificateBelongsToTheCAThatSignedItEvenOnceExpired(t *testing.T) {
	ours, namesake := issue(t, "cluster", nil), issue(t, "cluster", nil)
	node := issue(t, "system:node:a", &ours)
	for name, c := range map[string]struct {
		pem  string
		want bool
	}{
		"after its key":          {node.keyPEM + node.certPEM, true},
		"expired":                {issue(t, "system:node:a", &ours, func(c *x509.Certificate) { c.NotAfter = time.Unix(1, 0) }).certPEM, true},
		"a CA of the same name":  {issue(t, "system:node:a", &namesake).certPEM, false},
		"a user's":               {issue(t, "admin", &ours).certPEM, false},
		"cut off by a power cut": {node.certPEM[:200], false},
	} {
		if got := ParseCertificate([]byte(c.pem)).SignedBy(CA{issue(t, "earlier", nil).Leaf, ours.Leaf}); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
