package cluster

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// ErrNotKubeconfig is text that names no cluster.
var ErrNotKubeconfig = errors.New("not a kubeconfig")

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
	// The decoder compares each key with every other, so a log that is given by mistake would cost gigabytes.
	if !bytes.Contains(data, []byte("clusters")) || yaml.Unmarshal(data, &file) != nil || len(file.Clusters) == 0 {
		return Kubeconfig{}, ErrNotKubeconfig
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
		return k, fmt.Errorf("is a kubeconfig with %d clusters and no current one; choose with `kubectl config use-context`", len(file.Clusters))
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
