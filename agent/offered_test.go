package agent

import (
	"fmt"
	"strings"
	"testing"

	"okenode/test/fakenode"
)

func TestANodeThatOffersNoGPUsWarnsUntilAPluginOrADRADriverDoes(t *testing.T) {
	r := healthyH100(t)
	r.start()
	r.see(fine)
	ctx, n, awaitOnNode := t.Context(), r.node, r.awaitOnNode
	allocate := func(count int) {
		status := fmt.Sprintf(`{"status":{"capacity":{"nvidia.com/gpu":"8"},"allocatable":{"nvidia.com/gpu":"%d"}}}`, count)
		n.Kubectl("patch", "node", n.Name, "--subresource", "status", "-p", status)
	}

	seen := awaitOnNode("NoGPUsOffered")
	if strings.Contains(seen, `"unschedulable": true`) || strings.Contains(seen, "PassesWithWarning") {
		t.Errorf("the warning has reached the cordon or a condition: %s", seen)
	}
	allocate(8)
	awaitOnNode("the Node offers 8 nvidia.com/gpu")
	allocate(7)
	awaitOnNode("TooFewGPUsOffered")
	allocate(0)
	n.Must(fakenode.API.Apply(ctx, fmt.Sprintf("---\n{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %[1]q}, "+
		"spec: {driver: gpu.nvidia.com, nodeName: %[1]q, pool: {name: p, generation: 1, resourceSliceCount: 1}, "+
		"devices: [{name: gpu-0}, {name: gpu-1}]}}", n.Name)))
	awaitOnNode("the Node offers 2 devices through DRA")
}
