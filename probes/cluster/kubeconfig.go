package cluster

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"

	"okenode/probes/yamldoc"
)

// ErrNotKubeconfig is text that names no cluster.
var ErrNotKubeconfig = errors.New("not a kubeconfig")

// maxKubeconfigNodes leaves room for over a thousand clusters, each with its user and context.
const maxKubeconfigNodes = 100_000

// clustersKey distinguishes a damaged kubeconfig from text that is no kubeconfig.
var clustersKey = regexp.MustCompile(`(?i)\bclusters["']?\s*:`)

// Kubeconfig is the current cluster and user of a kubeconfig. Each PEM is either a file or data.
type Kubeconfig struct {
	Cluster struct {
		Server string `yaml:"server"`
		CAFile string `yaml:"certificate-authority"`
		CAData string `yaml:"certificate-authority-data"`
	} `yaml:"cluster"`
	User struct {
		CertFile string `yaml:"client-certificate"`
		CertData string `yaml:"client-certificate-data"`
		KeyFile  string `yaml:"client-key"`
		KeyData  string `yaml:"client-key-data"`
	} `yaml:"user"`
}

// ParseKubeconfig picks the current context's entries, or the only ones.
func ParseKubeconfig(data []byte) (Kubeconfig, error) {
	type entry struct {
		Name       string
		Kubeconfig `yaml:",inline"`
		Context    struct{ Cluster, User string }
	}
	var file struct {
		Current                   string `yaml:"current-context"`
		Clusters, Users, Contexts []entry
	}
	if !clustersKey.Match(data) {
		return Kubeconfig{}, ErrNotKubeconfig
	}
	if err := yamldoc.Unmarshal(data, maxKubeconfigNodes, &file); err != nil {
		return Kubeconfig{}, fmt.Errorf("is a kubeconfig that cannot be read: %w", err)
	}
	if len(file.Clusters) == 0 {
		return Kubeconfig{}, errors.New("is a kubeconfig with no entry under the key clusters; " +
			"write one with `oci ce cluster create-kubeconfig`")
	}
	pick := func(entries []entry, name string) entry {
		for _, e := range entries {
			if e.Name == name || len(entries) == 1 {
				return e
			}
		}
		return entry{}
	}
	current := pick(file.Contexts, file.Current).Context
	k := Kubeconfig{Cluster: pick(file.Clusters, current.Cluster).Cluster, User: pick(file.Users, current.User).User}
	if k.Cluster == (Kubeconfig{}).Cluster {
		return k, fmt.Errorf("is a kubeconfig with %d clusters and no current one; "+
			"choose with `kubectl config use-context`", len(file.Clusters))
	}
	return k, nil
}

// Resolve returns one of a kubeconfig's PEMs: the data if there is any, else the file through read.
func Resolve(data, file string, read func(string) ([]byte, error)) ([]byte, error) {
	if data != "" {
		return base64.StdEncoding.DecodeString(data)
	}
	return read(file)
}
