// Package oci asks OCI's API as the instance. A child holds the SDK, which would double the
// daemon's memory and whose constructor cannot be stopped.
package oci

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"time"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/probes/state"
)

// ClusterFile is the stored Cluster.
var ClusterFile = state.Of[Cluster](state.Cluster)

const (
	// EndpointVariable replaces the services' addresses, as in Oracle's CLI.
	EndpointVariable = "OCI_CLI_ENDPOINT"
	// AuthVariable replaces the address of the service that gives an instance its token, as in the SDK.
	AuthVariable = "OCI_SDK_AUTH_CLIENT_REGION_URL"

	// Deadline is for one question, with the SDK's constructor and every retry.
	Deadline = 25 * time.Second
)

// Cluster is what a node must know of an OKE cluster.
type Cluster struct {
	host.Versioned
	ID                string `json:"id"`
	Endpoint          string `json:"endpoint"`
	CA                string `json:"ca"`
	KubernetesVersion string `json:"kubernetesVersion"`
}

// Answer is what the child prints.
type Answer struct {
	Problem result.Finding `json:",omitzero"`
	Cluster Cluster        `json:",omitzero"`
	Events  []Event        `json:",omitempty"`
}

var (
	canSignQuery = host.Query[bool]{ID: "oci.can-sign", NeedsMachine: true}
	// apiQuery's subject is the child's arguments.
	apiQuery = host.Query[Answer]{ID: "oci.api", NeedsMachine: true}
)

// IsInstance reports whether the machine can sign as an instance. Off OCI it has to be told where each service is.
func IsInstance(h *host.Host) bool {
	canSign, _ := canSignQuery.Get(h, "", func(h *host.Host) (bool, error) {
		return instance.OnOCI(h) || everyServiceIsNamed(), nil
	})
	return canSign
}

func everyServiceIsNamed() bool {
	for _, variable := range []string{instance.URLVariable, AuthVariable, EndpointVariable} {
		if os.Getenv(variable) == "" {
			return false
		}
	}
	return true
}

// API asks through the child, one question at a time.
type API struct {
	Host *host.Host
	// Proxy holds the environment variables that give the child a proxy.
	Proxy []string

	child host.Child
	// lastVerdict is oci.maintenance's, from when the API last answered.
	lastVerdict result.Finding
}

func (a *API) ask(ctx context.Context, question ...string) (answer Answer, err error) {
	if !IsInstance(a.Host) {
		return answer, instance.ErrNotOCI
	}
	return apiQuery.Get(a.Host, strings.Join(question, " "), func(*host.Host) (Answer, error) {
		return a.askChild(ctx, question)
	})
}

func (a *API) askChild(ctx context.Context, question []string) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, Deadline+2*time.Second)
	defer cancel()
	a.child.Env = a.Proxy
	stdout, stderr, err := a.child.Run(ctx, append([]string{host.ChildPath("okenode-oci")}, question...))
	if err == nil {
		err = json.Unmarshal(stdout, &answer)
	}
	if err != nil {
		return answer, result.Waiting.Because(ReasonOCIUnavailable, "okenode-oci gives no answer: %v %s",
			err, result.Plain(string(stderr), 300)).Err()
	}
	if answer.Problem.State != "" {
		return answer, answer.Problem.Redacted().Err()
	}
	return answer, nil
}

// Cluster fails with a finding, or with instance.ErrNotOCI.
func (a *API) Cluster(ctx context.Context, id string) (Cluster, error) {
	answer, err := a.ask(ctx, "cluster", id)
	return answer.Cluster, err
}
