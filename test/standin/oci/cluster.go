package oci

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
)

// ClusterID is the one cluster's OCID.
const ClusterID = "ocid1.cluster.oc1.iad.anuwcljrexampleaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaacluster1"

// Cluster is an OKE cluster named example.
type Cluster struct {
	// Type is ENHANCED_CLUSTER and State is ACTIVE unless they are set.
	Type, State string
	// PrivateEndpoint has a port, as in 192.0.2.100:6443. Version is like v1.34.2, and CA is PEM.
	PrivateEndpoint, Version, CA string
}

// SetCluster creates or replaces the cluster.
func (s *Service) SetCluster(c Cluster) {
	defer s.lock()()
	c.Type, c.State = cmp.Or(c.Type, "ENHANCED_CLUSTER"), cmp.Or(c.State, "ACTIVE")
	s.cluster = c
}

func (s *Service) hasCluster(r request) bool {
	return r.PathValue("id") == ClusterID && s.cluster.State != ""
}

func (s *Service) getCluster(r request) answer {
	if !s.hasCluster(r) {
		return notFound
	}
	c, endpoints := s.cluster, object{"kubernetes": nil, "publicEndpoint": "203.0.113.100:6443", "privateEndpoint": nil}
	if c.PrivateEndpoint != "" {
		endpoints["privateEndpoint"] = c.PrivateEndpoint
	}
	return answer{body: object{"id": ClusterID, "name": "example", "type": c.Type, "lifecycleState": c.State, "kubernetesVersion": c.Version, "endpoints": endpoints}}
}

const kubeconfig = `---
apiVersion: v1
kind: ""
clusters:
- name: cluster-example
  cluster:
    server: https://%s
    certificate-authority-data: %s
users:
- name: user-example
  user:
    exec:
      apiVersion: client.authentication.k8s.io/v1beta1
      command: oci
      args: [ce, cluster, generate-token, --cluster-id, %s, --region, us-ashburn-1]
      env: []
contexts:
- name: context-example
  context:
    cluster: cluster-example
    user: user-example
current-context: context-example
`

func (s *Service) createKubeconfig(r request) answer {
	var asked struct{ TokenVersion, Endpoint string }
	if !s.hasCluster(r) {
		return notFound
	} else if json.Unmarshal(r.body, &asked) != nil || asked.TokenVersion != "2.0.0" || asked.Endpoint != "PRIVATE_ENDPOINT" || s.cluster.PrivateEndpoint == "" {
		return refuse(400, "InvalidParameter", "Invalid tokenVersion or endpoint.")
	}
	return answer{body: fmt.Sprintf(kubeconfig, s.cluster.PrivateEndpoint, base64.StdEncoding.EncodeToString([]byte(s.cluster.CA)), ClusterID)}
}
