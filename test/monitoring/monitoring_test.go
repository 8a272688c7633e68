// Package monitoring tests packaging/monitoring with a real Prometheus, promtool and kubectl.
package monitoring

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"go.yaml.in/yaml/v3"

	"okenode/test/cluster"
	"okenode/test/lab/cache"
	"okenode/test/lab/process"
)

const (
	shipped = "../../packaging/monitoring/"
	manual  = "../../docs/reference/metrics.md"
	// prometheusVersion is conda-forge's newest.
	prometheusVersion = "2.34.0"
	byHand            = "put prometheus and promtool on PATH (https://prometheus.io/download)"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func prometheusProgram(t *testing.T) string {
	t.Helper()
	path, err := cluster.CondaProgram(t.Context(), "prometheus", "prometheus-"+prometheusVersion, byHand, "prometheus="+prometheusVersion)
	must(t, err)
	return path
}

// unpackPromtool takes it from the distribution, as conda-forge's Prometheus comes without it. With
// lists of its own apt needs no root, and no service is installed. Newer releases have it in a package of its own.
const unpackPromtool = `mkdir -p apt/lists/partial && cd apt
set -- -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD"
apt-get "$@" update
apt-get "$@" download promtool || apt-get "$@" download prometheus || exit
dpkg-deb --extract ./*.deb tree && mv tree/usr/bin/promtool .. && cd .. && rm -r apt`

func promtool(t *testing.T, args ...string) string {
	t.Helper()
	path, err := exec.LookPath("promtool")
	if err != nil {
		dir, err := cache.Entry(t.Context(), "promtool", func(dir string) error {
			cmd := process.Command(t.Context(), "sh", "-c", unpackPromtool)
			cmd.Dir = dir
			_, err := process.Output(cmd)
			return err
		})
		if err != nil {
			t.Fatalf("%s: %v", byHand, err)
		}
		path = filepath.Join(dir, "promtool")
	}
	out, err := process.Output(process.Command(t.Context(), path, args...))
	must(t, err)
	return out
}

func read(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	return string(data)
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(file, []byte(content), 0o755))
	return file
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must(t, yaml.Unmarshal([]byte(text), &value))
	return value
}
