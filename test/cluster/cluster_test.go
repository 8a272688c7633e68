package cluster_test

import (
	"strings"
	"testing"

	"okenode/test/cluster"
)

func TestMissingProgramsSayWhatToInstall(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("OKENODE_CACHE", t.TempDir())
	t.Setenv("OKENODE_KUBE_BIN", "")
	_, err := cluster.Start(t.Context(), t.TempDir(), cluster.Options{})
	for _, want := range []string{"micromamba", "OKENODE_KUBE_BIN"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that names %s", err, want)
		}
	}
}
