package instance

import (
	"cmp"
	"context"
)

// Topology is where the host stands in the RDMA network, from the widest part to the narrowest.
type Topology struct {
	Island       string `json:"customerHPCIslandId,omitempty"`
	NetworkBlock string `json:"customerNetworkBlock,omitempty"`
	LocalBlock   string `json:"customerLocalBlock,omitempty"`
	Host         string `json:"customerHostId,omitempty"`
}

// fetchTopology returns none in an outage, and for a virtual machine.
func fetchTopology(ctx context.Context, base string) Topology {
	document, err := get[struct {
		ID, NetworkBlockID, RackID string
		RDMATopologyData           Topology
	}](ctx, base+"/host/", "a host")
	if err != nil {
		return Topology{}
	}
	return cmp.Or(document.RDMATopologyData, Topology{document.NetworkBlockID, document.NetworkBlockID, document.RackID, document.ID})
}

// Labels are those of Oracle's labeler, value for value, so that the two never disagree.
func (t Topology) Labels() map[string]string {
	labels := map[string]string{}
	if t == (Topology{}) {
		return labels
	}
	for key, id := range map[string]string{"hpc_island_id": t.Island, "network_block_id": t.NetworkBlock, "local_block_id": t.LocalBlock, "host_id": t.Host} {
		labels[TopologyPrefix+key] = cmp.Or(id[max(0, len(id)-11):], NoTopology)
	}
	return labels
}

const (
	// TopologyPrefix starts each of the labels.
	TopologyPrefix = "oci.oraclecloud.com/rdma."
	// NoTopology is the value of a level that the metadata lacks. It never replaces a real one.
	NoTopology = "no-imds-data"
)
