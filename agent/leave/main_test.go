package leave

import (
	"testing"

	"okenode/agent/upgrade"
	"okenode/test/fakenode"
)

func TestMain(m *testing.M) { fakenode.Main(m) }

type node struct{ *fakenode.Node }

func drainedNode(t *testing.T) *node { return &node{fakenode.Drained(t)} }

// askUpgrade has the daemon take the node to 1.34.3.
func (n *node) askUpgrade() {
	n.Config.Cluster.KubernetesVersion = "1.34.3"
	n.RunSteps(upgrade.Upgrade{Config: n.Config}.Runner(n.Host.Host))
}
