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
	withoutRDMAData := Topology{
		Island:       document.NetworkBlockID,
		NetworkBlock: document.NetworkBlockID,
		LocalBlock:   document.RackID,
		Host:         document.ID,
	}
	return cmp.Or(document.RDMATopologyData, withoutRDMAData)
}

// Labels are those of Oracle's labeler, value for value, so that the two never disagree.
func (t Topology) Labels() map[string]string {
	labels := map[string]string{}
	if t == (Topology{}) {
		return labels
	}
	const keptOfID = 11
	levels := map[string]string{
		"hpc_island_id":    t.Island,
		"network_block_id": t.NetworkBlock,
		"local_block_id":   t.LocalBlock,
		"host_id":          t.Host,
	}
	for key, id := range levels {
		labels[TopologyPrefix+key] = cmp.Or(id[max(0, len(id)-keptOfID):], NoTopology)
	}
	return labels
}

const (
	// TopologyPrefix starts each of the labels.
	TopologyPrefix = "oci.oraclecloud.com/rdma."
	// NoTopology is the value of a level that the metadata lacks. It never replaces a real one.
	NoTopology = "no-imds-data"
)
