package oci

import (
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"okenode/test/standin/metadata"
)

// AsInstance makes this process an instance until the test ends: it starts a metadata stand-in,
// and sets the environment for that and for this API.
func (s *Service) AsInstance(t testing.TB) *metadata.Service {
	service, err := metadata.New()
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	for _, setting := range append(s.InstanceEnv(), "OCI_METADATA_BASE_URL="+server.URL+"/opc/v2") {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	return service
}

// ForNode is Start and AsInstance, with the real okenode-oci beside the test's program, where okenode looks for it.
func ForNode(t testing.TB) *Service {
	self, err := os.Executable()
	if err == nil {
		err = BuildChild(filepath.Dir(self))
	}
	if err != nil {
		t.Fatal(err)
	}
	s := Start(t)
	s.AsInstance(t)
	return s
}

var builds sync.Map // by directory

// BuildChild builds okenode-oci into a directory, once.
func BuildChild(dir string) error {
	build, _ := builds.LoadOrStore(dir, sync.OnceValue(func() error {
		if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", dir, "okenode/cmd/okenode-oci").CombinedOutput(); err != nil {
			return fmt.Errorf("cannot build okenode-oci: %w\n%s", err, out)
		}
		// The cache of test results knows only of the files that the test itself has looked at.
		sources, err := exec.Command("go", "list", "-f", "{{.Dir}}", "okenode/cmd/okenode-oci", "okenode/probes/oci/sdk").Output()
		for source := range strings.Lines(string(sources)) {
			_, _ = os.ReadDir(strings.TrimSpace(source))
		}
		return err
	}))
	return build.(func() error)()
}
