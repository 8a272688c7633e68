package config_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"okenode/agent/config"
)

// FuzzConfig wants each mistake to have a place, and a sound config to be the same as Windows saves it and as `okenode join` does.
func FuzzConfig(f *testing.F) {
	for _, seed := range []string{
		"apiVersion: okenode.io/v1\ncluster:\n  endpoint: https://10.0.0.10:443\n  kubernetesVersion: v1.34.2\ninstance: {shape: bm.gpu.h100.8}\n",
		"node:\n  name: GPU-1\n  labels: {a: b}\n  taints: a=b:noschedule\nbootstrap: {kubeletExtraArgs: --max-pods 60, timeout: 5 m}\n",
		"storage: {level: RAID10, disks: [S1, S2], wipe: S1@0123abcd, expectedDisks: 0}\nsteps: {mig: false}\nrdma: {ports: []}\nmetrics: {listen: 9000}\n",
		"hooks:\n  beforeJoin: &a\n    - command: [/bin/sh, -c, ' ']\n  afterJoin: *a\nproxy: {url: 'http://u:p@proxy:80', noProxy: a}\n",
		"health:\n  classes: {79: warning}\n  checks: {gpu.ecc: warn}\n  site: [{<<: {name: a}, command: [x], interval: 1h}]\ngpu: {mig: {config: all-1g.10gb+me, services: a}}\n",
	} {
		f.Add(seed)
	}
	file := filepath.Join(f.TempDir(), "config.yaml")
	stored := func(t *testing.T, text string) (string, error) {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		given, err := config.Load(file, false)
		if err != nil {
			return "", err
		}
		if given.Cluster.CA != "" || given.Checks.GPU.MIG.Layouts != "" {
			return "", nil // They may name any file of this machine, and their parsers have their own fuzz tests.
		}
		c, err := config.Resolve(t.Context(), config.Sources{File: file}, config.AsWritten)
		if err != nil {
			return "", err
		}
		return yamlOf(t, c), nil
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := stored(t, text)
		if mistakes, ok := errors.AsType[config.Mistakes](err); ok {
			for _, m := range mistakes {
				if !strings.HasPrefix(m.Source, file) || m.Message == "" {
					t.Errorf("got %+v", m)
				}
			}
			return
		} else if want == "" {
			return
		}
		forms := []string{want}
		if !strings.ContainsFunc(text, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' }) {
			forms = append(forms, "\uFEFF"+strings.ReplaceAll(text, "\n", "\r\n"))
		}
		for _, form := range forms {
			if got, err := stored(t, form); got != want || err != nil {
				t.Errorf("%q gives %q, %v; want %q", form, got, err, want)
			}
		}
	})
}
