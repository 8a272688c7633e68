package upgrade

import (
	"testing"

	"okenode/test/fakenode"
)

func TestMain(m *testing.M) { fakenode.Main(m) }

type node struct{ *fakenode.Node }

func drainedNode(t *testing.T) *node { return &node{fakenode.Drained(t)} }
