package fleet

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"okenode/test/nodetest"
)

func machines(instances []Instance, nodes ...*corev1.Node) []Machine {
	var read []Machine
	for _, node := range nodes {
		read = append(read, Read(node))
	}
	return Assemble(read, instances, nodetest.Now)
}

func TestNamesSelectByNodeHostDisplayNameOrInstance(t *testing.T) {
	pooled := func(node *corev1.Node) { node.Labels["pool"] = "x" }
	all := machines([]Instance{
		{ID: "ocid-a", DisplayName: "twin"}, {ID: "ocid-b", DisplayName: "Twin"}, {ID: "ocid-c", DisplayName: "a"}, {ID: "ocid-d", DisplayName: "Spare", Shape: "GPU"},
	}, nodetest.NewNode("a", pooled), nodetest.NewNode("b"), nodetest.NewNode("c", pooled), nodetest.NewNode("e"))
	for _, c := range []struct {
		names, pool, want string
	}{
		{"", "", "[Spare a b c e] [] []"},
		{"b a", "", "[a b] [] []"},
		{"HOST-A.lan host-b shown-e ocid-c spare", "", "[Spare a b c e] [] []"},
		{"a host-a ocid-a", "", "[a] [] []"},
		{"twin nobody", "", "[a b] [nobody] [twin]"},
		{"", "x", "[a c] [] []"},
		{"a b spare", "x", "[a] [] []"},
	} {
		s, picked := Selection{Names: strings.Fields(c.names)}, []string{}
		if c.pool != "" {
			s.Labels = labels.SelectorFromSet(labels.Set{"pool": c.pool})
		}
		p := s.Pick(all)
		for _, m := range p.Machines {
			picked = append(picked, m.Name)
		}
		if got := fmt.Sprint(picked, p.Missing, p.Ambiguous); got != c.want {
			t.Errorf("%q in pool %q: got %s, want %s", c.names, c.pool, got, c.want)
		}
	}
}
