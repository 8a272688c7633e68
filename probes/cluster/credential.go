package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"time"

	"okenode/probes/host"
	"okenode/probes/yamldoc"
)

const (
	// KubeletConfig is rewritten by every `oke bootstrap`.
	KubeletConfig = "/etc/kubernetes/kubelet-config.json"

	// SparePath is the daemon's copy of kubelet's certificate and key, for when the array is gone.
	SparePath = host.StateDir + "/kubelet-client.pem"

	defaultKubeconfig = "/etc/kubernetes/kubelet.conf"
	rotatingPEM       = "/var/lib/kubelet/pki/kubelet-client-current.pem"
)

// ErrNotJoined means that kubelet has not been given a certificate.
var ErrNotJoined = errors.New("kubelet has no credential yet")

var kubeconfigFlag = regexp.MustCompile(`--kubeconfig[= \x00]+"?(/[^\s"'\x00]+)`)

// Credential is kubelet's identity. It is read afresh for each use.
type Credential struct {
	// Node is the name that the certificate is for: the only Node that it may write to.
	Node string
	// Server and CA are empty if no kubeconfig was found.
	Server string
	CA     []byte
	// Cert and Key are secret, and never recorded: on a Frozen machine they are there only inside another query.
	Cert, Key []byte `json:"-"`
}

// Kubelet finds kubelet's credential.
type Kubelet struct {
	Host *host.Host
	// Kubeconfig overrides the search for kubelet's.
	Kubeconfig string
}

// kubeconfig looks where kubelet's flags are, since Oracle does not document the path.
func (k Kubelet) kubeconfig() string {
	if k.Kubeconfig != "" || k.Host.Exists(defaultKubeconfig) {
		return cmp.Or(k.Kubeconfig, defaultKubeconfig)
	}
	if !k.Host.Exists(KubeletConfig) {
		return defaultKubeconfig
	}
	for _, dropIn := range k.Host.Glob("/etc/systemd/system/kubelet.service.d/*.conf") {
		if m := kubeconfigFlag.FindStringSubmatch(k.Host.Text(dropIn)); m != nil {
			return m[1]
		}
	}
	for _, p := range k.Host.Processes("kubelet") {
		if m := kubeconfigFlag.FindStringSubmatch(k.Host.Text(fmt.Sprintf("/proc/%d/cmdline", p.PID))); m != nil {
			return m[1]
		}
	}
	return defaultKubeconfig
}

var credentialQuery = host.Query[Credential]{ID: "kubelet.identity"}

// Credential reads it. A certificate with no kubelet config beside it is a leftover on the
// array from an earlier boot volume, and does not count.
func (k Kubelet) Credential() (Credential, error) {
	return credentialQuery.Get(k.Host, k.Kubeconfig, func(h *host.Host) (Credential, error) {
		return Kubelet{Host: h, Kubeconfig: k.Kubeconfig}.credential()
	})
}

func (k Kubelet) credential() (Credential, error) {
	name := k.kubeconfig()
	var config Kubeconfig
	data, err := k.Host.ReadAtMost(name, yamldoc.MaxSize)
	switch {
	case err == nil:
		if config, err = ParseKubeconfig(data); err != nil {
			return Credential{}, fmt.Errorf("%s: %w", name, err)
		}
	case !errors.Is(err, fs.ErrNotExist):
		return Credential{}, err
	case !k.Host.Exists(KubeletConfig):
		return Credential{}, ErrNotJoined
	}
	read := func(p string) ([]byte, error) {
		if p == "" {
			return nil, nil
		}
		if !path.IsAbs(p) {
			p = path.Join(path.Dir(name), p)
		}
		return k.Host.Read(p)
	}
	c := Credential{Server: config.Cluster.Server}
	var caErr, certErr, keyErr error
	c.CA, caErr = Resolve(config.Cluster.CAData, config.Cluster.CAFile, read)
	c.Cert, certErr = Resolve(config.User.CertData, cmp.Or(config.User.CertFile, rotatingPEM), read)
	c.Key, keyErr = Resolve(config.User.KeyData, cmp.Or(config.User.KeyFile, rotatingPEM), read)
	if errors.Is(certErr, fs.ErrNotExist) {
		return c, ErrNotJoined
	}
	if err := errors.Join(caErr, certErr, keyErr); err != nil {
		return c, fmt.Errorf("cannot read the credential that %s names: %w", name, err)
	}
	c.Node = ParseCertificate(c.Cert).Node
	if c.Node == "" {
		return c, fmt.Errorf("the certificate that %s names is not a node's; "+
			"set node.kubeconfig to kubelet's kubeconfig", name)
	}
	return c, nil
}

// JustBootstrapped reports whether `oke bootstrap` has written kubelet's config within the last five minutes.
func (k Kubelet) JustBootstrapped() bool {
	written, there := k.Host.Modified(KubeletConfig)
	return there && k.Host.Now().Sub(written).Abs() < 5*time.Minute
}

// Joined reports whether the machine is a node. An unreadable credential is an error, never a no.
func (k Kubelet) Joined() (bool, error) {
	_, err := k.Credential()
	if errors.Is(err, ErrNotJoined) {
		return false, nil
	}
	return err == nil, err
}

// Files are those that make the machine a node. KubeletConfig is last, as the kubeconfig
// cannot be found once that is removed.
func (k Kubelet) Files() []string {
	return []string{
		SparePath, path.Dir(rotatingPEM), "/etc/kubernetes/bootstrap-kubelet.conf", k.kubeconfig(), KubeletConfig,
	}
}
