package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericclioptions"
)

func TestATabInTheKubeconfigIsNamed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(file, []byte("clusters:\n- name: a\n\tcluster: {}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c := cli{kube: genericclioptions.NewConfigFlags(false)}
	*c.kube.KubeConfig = file
	if _, _, err := c.connect(t.Context()); err == nil || !strings.Contains(err.Error(), "indented with a tab") {
		t.Errorf("got %v", err)
	}
}

func TestAKubeconfigWithoutAClusterIsNotTakenForLocalhost(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(file, []byte("apiVersion: v1\nkind: Config\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c := cli{kube: genericclioptions.NewConfigFlags(false)}
	*c.kube.KubeConfig = file
	if _, err := c.newClient(); err == nil || !strings.Contains(err.Error(), "names no cluster") {
		t.Errorf("got %v", err)
	}
}
