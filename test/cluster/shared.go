package cluster

import (
	"context"
	"os"
	"sync"
	"testing"
)

// Shared is one control plane for a package's tests. It starts when the first test asks for it,
// so that pure tests run without one. TestMain closes it.
type Shared struct {
	Options Options

	once    sync.Once
	dir     string
	cluster *Cluster
	err     error
}

// Get returns the control plane, which admits pods to the default namespace.
func (s *Shared) Get(t testing.TB) *Cluster {
	t.Helper()
	s.once.Do(func() { s.err = s.start() })
	if s.err != nil {
		t.Fatal(s.err)
	}
	return s.cluster
}

func (s *Shared) start() (err error) {
	if s.dir, err = os.MkdirTemp("", "okenode-cluster"); err != nil {
		return err
	}
	if s.cluster, err = Start(context.Background(), s.dir, s.Options); err != nil {
		return err
	}
	return s.cluster.Apply(context.Background(), "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
}

// Close stops the control plane, if it was started.
func (s *Shared) Close() {
	if s.cluster != nil {
		s.cluster.Close()
	}
	_ = os.RemoveAll(s.dir) // it is a temporary one
}
