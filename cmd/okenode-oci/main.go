// Command okenode-oci answers one of okenode's questions to OCI's API, as the instance, and prints JSON.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/containerengine"
	"github.com/oracle/oci-go-sdk/v65/core"

	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/oci"
	"okenode/probes/oci/sdk"
	"okenode/probes/result"
)

const maxKubeconfig = 32 << 10

func main() {
	args := os.Args[1:]
	asksCluster := len(args) == 2 && args[0] == "cluster"
	if !asksCluster && (len(args) != 3 || args[0] != "maintenance") || !oci.IsInstance(host.Live()) {
		fmt.Fprintln(os.Stderr, "usage, by okenode on an OCI instance: okenode-oci cluster CLUSTER | maintenance COMPARTMENT INSTANCE")
		os.Exit(2)
	}
	ctx, cancel := context.WithTimeout(context.Background(), oci.Deadline)
	defer cancel()
	var answer oci.Answer
	id, err := sdk.Instance(ctx)
	if err == nil && asksCluster {
		answer.Cluster, err = findCluster(ctx, id, args[1])
	} else if err == nil {
		answer.Events, err = listMaintenance(ctx, id, args[1], args[2])
	}
	if err != nil {
		answer = oci.Answer{Problem: result.Of(err, result.Waiting, oci.ReasonOCIUnavailable)}
	}
	_ = json.NewEncoder(os.Stdout).Encode(answer) // okenode tells of an answer that it cannot read
}

func findCluster(ctx context.Context, id sdk.Identity, ocid string) (oci.Cluster, error) {
	found := oci.Cluster{Versioned: host.V1, ID: ocid}
	client, err := containerengine.NewContainerEngineClientWithConfigurationProvider(id.ConfigurationProvider)
	if err != nil {
		return found, err
	}
	sdk.Tune(&client.BaseClient)
	need := sdk.Need{To: "look up cluster.id", Policy: "use clusters in compartment CLUSTER_COMPARTMENT where target.cluster.id = '" + ocid + "'"}
	got, err := sdk.Call(ctx, id, need, func(ctx context.Context, retry common.RequestMetadata) (containerengine.GetClusterResponse, error) {
		return client.GetCluster(ctx, containerengine.GetClusterRequest{ClusterId: &ocid, RequestMetadata: retry})
	})
	found.Endpoint, found.KubernetesVersion = sdk.Value(sdk.Value(got.Endpoints).PrivateEndpoint), sdk.Value(got.KubernetesVersion)
	name, state := result.Plain(sdk.Value(got.Name), 100), got.LifecycleState
	switch {
	case err != nil:
		return found, err
	case state == containerengine.ClusterLifecycleStateCreating:
		return found, result.Waiting.Because(ReasonClusterNotActive, "the cluster %s is still being created", name).Err()
	case state != containerengine.ClusterLifecycleStateActive && state != containerengine.ClusterLifecycleStateUpdating:
		return found, result.Blocked.Because(ReasonClusterNotActive, "the cluster %s is %s", name, state).Fix("Correct cluster.id.").Err()
	case got.Type != containerengine.ClusterTypeEnhancedCluster:
		return found, result.Blocked.Because(ReasonClusterNotEnhanced, "the cluster %s is not an enhanced one, and only those take self-managed nodes", name).
			Fix("`oci ce cluster update --cluster-id %s --type ENHANCED_CLUSTER`, which cannot be undone and costs more.", ocid).Err()
	case found.Endpoint == "":
		return found, result.Blocked.Because(ReasonNoPrivateEndpoint, "the cluster %s has no private endpoint, through which a node joins", name).Fix("Move its endpoint into your VCN.").Err()
	}
	need.To = "get the cluster's CA"
	config, err := sdk.Call(ctx, id, need, func(ctx context.Context, retry common.RequestMetadata) ([]byte, error) {
		response, err := client.CreateKubeconfig(ctx, containerengine.CreateKubeconfigRequest{
			ClusterId: &ocid, RequestMetadata: retry,
			CreateClusterKubeconfigContentDetails: containerengine.CreateClusterKubeconfigContentDetails{
				TokenVersion: new("2.0.0"), Endpoint: containerengine.CreateClusterKubeconfigContentDetailsEndpointPrivateEndpoint,
			},
		})
		if err != nil {
			return nil, err
		}
		defer response.Content.Close()
		return io.ReadAll(io.LimitReader(response.Content, maxKubeconfig))
	})
	if err != nil {
		return found, err
	}
	kubeconfig, err := cluster.ParseKubeconfig(config)
	if found.CA = kubeconfig.Cluster.CAData; err != nil || found.CA == "" {
		return found, fmt.Errorf("OCI's kubeconfig for the cluster %s holds no CA", name)
	}
	return found, nil
}

func listMaintenance(ctx context.Context, id sdk.Identity, compartment, instance string) (events []oci.Event, err error) {
	client, err := core.NewComputeClientWithConfigurationProvider(id.ConfigurationProvider)
	if err != nil {
		return nil, err
	}
	sdk.Tune(&client.BaseClient)
	need := sdk.Need{To: "list the instance's maintenance", Policy: "inspect instance-maintenance-events in compartment id " + compartment}
	all, err := sdk.List(ctx, id, need, func(ctx context.Context, retry common.RequestMetadata, page *string) ([]core.InstanceMaintenanceEventSummary, *string, error) {
		got, err := client.ListInstanceMaintenanceEvents(ctx, core.ListInstanceMaintenanceEventsRequest{CompartmentId: &compartment, InstanceId: &instance, Page: page, RequestMetadata: retry})
		return got.Items, got.OpcNextPage, err
	})
	for _, e := range all {
		// Oracle's documents name states that the SDK lacks, so only those that have ended are listed.
		if state := string(e.LifecycleState); !slices.Contains([]string{"SUCCEEDED", "FAILED", "CANCELED"}, state) {
			events = append(events, oci.Event{
				State: state, Action: string(e.InstanceAction), Reason: string(e.MaintenanceReason), Start: sdk.Value(e.TimeWindowStart).Time, CanReschedule: sdk.Value(e.CanReschedule),
			})
		}
	}
	return events, err
}
