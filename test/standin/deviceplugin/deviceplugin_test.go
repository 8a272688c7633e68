package deviceplugin

import (
	"maps"
	"testing"

	apps "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"

	"okenode/test/lab"
)

func TestManifestAgreesWithItsConstantsAndTheLab(t *testing.T) {
	for _, nodes := range []map[string]string{nil, {"nvidia.com/gpu.present": "true", "pool": "1"}} {
		var set apps.DaemonSet
		if err := yaml.UnmarshalStrict([]byte(Manifest(nodes)), &set); err != nil {
			t.Fatal(err)
		}
		pod := set.Spec.Template
		if set.Namespace != Namespace || set.Name != Name || labels.FormatLabels(pod.Labels) != Selector ||
			pod.Spec.Containers[0].Image != lab.PodImage || !maps.Equal(pod.Spec.NodeSelector, nodes) {
			t.Errorf("got %s", Manifest(nodes))
		}
	}
}
