package main

import (
	"context"
	"fmt"
	"io"

	"github.com/oracle/oci-go-sdk/v65/common"
	oke "github.com/oracle/oci-go-sdk/v65/containerengine"

	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/oci"
	"okenode/probes/oci/sdk"
	"okenode/probes/result"
)

const maxKubeconfig = 32 << 10

func findCluster(ctx context.Context, id sdk.Identity, ocid string) (oci.Cluster, error) {
	client, err := oke.NewContainerEngineClientWithConfigurationProvider(id.ConfigurationProvider)
	if err != nil {
		return oci.Cluster{}, err
	}
	sdk.Tune(&client.BaseClient)
	policy := "use clusters in compartment CLUSTER_COMPARTMENT where target.cluster.id = '" + ocid + "'"

	got, err := sdk.Call(ctx, id, sdk.Need{To: "look up cluster.id", Policy: policy},
		func(ctx context.Context, retry common.RequestMetadata) (oke.GetClusterResponse, error) {
			return client.GetCluster(ctx, oke.GetClusterRequest{ClusterId: &ocid, RequestMetadata: retry})
		})
	if err != nil {
		return oci.Cluster{}, err
	}
	if err := checkTakesNodes(got.Cluster, ocid); err != nil {
		return oci.Cluster{}, err
	}

	data, err := sdk.Call(ctx, id, sdk.Need{To: "get the cluster's CA", Policy: policy},
		func(ctx context.Context, retry common.RequestMetadata) ([]byte, error) {
			return fetchKubeconfig(ctx, client, ocid, retry)
		})
	if err != nil {
		return oci.Cluster{}, err
	}
	kubeconfig, err := cluster.ParseKubeconfig(data)
	if err != nil || kubeconfig.Cluster.CAData == "" {
		return oci.Cluster{}, fmt.Errorf("OCI's kubeconfig for the cluster %s holds no CA", nameOf(got.Cluster))
	}
	return oci.Cluster{
		Versioned:         host.V1,
		ID:                ocid,
		Endpoint:          privateEndpoint(got.Cluster),
		CA:                kubeconfig.Cluster.CAData,
		KubernetesVersion: sdk.Value(got.KubernetesVersion),
	}, nil
}

func nameOf(c oke.Cluster) string { return result.Plain(sdk.Value(c.Name), 100) }

func privateEndpoint(c oke.Cluster) string { return sdk.Value(sdk.Value(c.Endpoints).PrivateEndpoint) }

// checkTakesNodes returns an error if a self-managed node cannot join the cluster.
func checkTakesNodes(c oke.Cluster, ocid string) error {
	name, state := nameOf(c), c.LifecycleState
	switch {
	case state == oke.ClusterLifecycleStateCreating:
		return result.Waiting.Because(oci.ReasonClusterNotActive, "the cluster %s is still being created", name).Err()
	case state != oke.ClusterLifecycleStateActive && state != oke.ClusterLifecycleStateUpdating:
		return result.Blocked.Because(oci.ReasonClusterNotActive, "the cluster %s is %s", name, state).
			Fix("Correct cluster.id.").Err()
	case c.Type != oke.ClusterTypeEnhancedCluster:
		const update = "`oci ce cluster update --cluster-id %s --type ENHANCED_CLUSTER`"
		return result.Blocked.Because(oci.ReasonClusterNotEnhanced,
			"the cluster %s is not an enhanced one, and only those take self-managed nodes", name).
			Fix(update+", which cannot be undone and costs more.", ocid).Err()
	case privateEndpoint(c) == "":
		return result.Blocked.Because(oci.ReasonNoPrivateEndpoint,
			"the cluster %s has no private endpoint, through which a node joins", name).Err()
	}
	return nil
}

func fetchKubeconfig(
	ctx context.Context, client oke.ContainerEngineClient, ocid string, retry common.RequestMetadata,
) ([]byte, error) {
	response, err := client.CreateKubeconfig(ctx, oke.CreateKubeconfigRequest{
		ClusterId:       &ocid,
		RequestMetadata: retry,
		CreateClusterKubeconfigContentDetails: oke.CreateClusterKubeconfigContentDetails{
			TokenVersion: new("2.0.0"),
			Endpoint:     oke.CreateClusterKubeconfigContentDetailsEndpointPrivateEndpoint,
		},
	})
	if err != nil {
		return nil, err
	}
	defer response.Content.Close()
	return io.ReadAll(io.LimitReader(response.Content, maxKubeconfig))
}
