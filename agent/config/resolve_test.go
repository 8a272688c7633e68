package config_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"okenode/agent/config"
	"okenode/probes/cluster"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/test/fakehost"
	standin "okenode/test/standin/oci"
)

// onH100 is a machine whose metadata has the shape, and the cluster too if withCluster is set.
func onH100(t *testing.T, text string, withCluster bool) (config.Sources, *fakehost.Host) {
	h := fakehost.New(t, map[string]string{config.DefaultPath: text})
	inst := instance.Instance{Shape: "BM.GPU.H100.8"}
	if withCluster {
		inst.Metadata.Endpoint, inst.Metadata.CA, inst.Metadata.Version = "10.0.0.10", ca, "v1.34.2"
	}
	metadata := func() instance.Instance { return inst }
	return config.Sources{File: h.Path(config.DefaultPath), Host: h.Host, Metadata: metadata}, h
}

// keysOf names the keys that have mistakes.
func keysOf(t *testing.T, err error) string {
	t.Helper()
	mistakes, ok := errors.AsType[config.Mistakes](err)
	if err != nil && !ok {
		t.Fatal(err)
	}
	var keys []string
	for _, m := range mistakes {
		keys = append(keys, m.Key)
	}
	return strings.Join(keys, " ")
}

func TestEachPurposeRefusesOnlyWhatWouldStopIt(t *testing.T) {
	const (
		clusterKeys = "cluster.endpoint cluster.ca cluster.kubernetesVersion"
		misfit      = "gpu: {mig: {config: all-9g.90gb}}"
		noLayouts   = "gpu: {mig: {layouts: /etc/absent.yaml}}"
		unsigned    = "repos: {mirrors: ['http://mirror.invalid/apt']}"
		typo        = "storage: {lvel: raid0}"
	)
	for name, c := range map[string]struct {
		purpose         config.Purpose
		text            string
		metadataCluster bool
		want            string
	}{
		"checks need no cluster":           {config.WithoutCluster, "", false, ""},
		"checks refuse a typo":             {config.WithoutCluster, typo, false, "storage.lvel"},
		"ack ignores a typo":               {config.ForAck, typo, false, ""},
		"stopped ignores a typo":           {config.ForStopped, typo, false, ""},
		"the daemon needs a cluster":       {config.ForDaemon, "", false, clusterKeys},
		"the daemon joins with a misfit":   {config.ForDaemon, misfit, true, ""},
		"the daemon keeps an http mirror":  {config.ForDaemon, unsigned, true, ""},
		"a join refuses a misfit":          {config.ForJoin, misfit, true, "gpu.mig.config"},
		"a plan gives all mistakes":        {config.ForPlan, typo + "\n" + misfit, false, "storage.lvel gpu.mig.config " + clusterKeys},
		"profiles ignore a misfit":         {config.ForMIGProfiles, misfit, false, ""},
		"profiles need the layouts":        {config.ForMIGProfiles, noLayouts, false, "gpu.mig.layouts"},
		"validate refuses an http mirror":  {config.ForValidate, unsigned, true, "repos.mirrors[0]"},
		"user data ignores this metadata":  {config.ForUserData, "", true, clusterKeys},
		"user data can have cluster.id":    {config.ForUserData, idOnly, false, ""},
		"a misspelt id is the one mistake": {config.ForDaemon, "cluster: {idd: x}", false, "cluster.idd"},
	} {
		t.Run(name, func(t *testing.T) {
			sources, _ := onH100(t, c.text, c.metadataCluster)
			_, err := config.Resolve(t.Context(), sources, c.purpose)
			if got := keysOf(t, err); got != c.want {
				t.Errorf("the mistakes are in %q, want %q:\n%v", got, c.want, err)
			}
		})
	}
}

func TestAJoinStoresOnlyWhatWasGiven(t *testing.T) {
	sources, _ := onH100(t, "cluster: {kubernetesVersion: nonsense}\nslurm: {handOver: true}\n"+
		"hooks: {afterJoin: [{command: [/bin/true]}]}\n", true)
	sources.Amend = func(given *config.Config) { given.Slurm.HandOver = false }
	sources.Flags = []config.Flag{{Name: "--kubernetes-version", Key: cluster.VersionKey, Value: "v1.35.1"}}
	c, err := config.Resolve(t.Context(), sources, config.ForJoin)
	if err != nil {
		t.Fatal(err)
	}
	const want = "apiVersion: okenode.io/v1\ncluster:\n  kubernetesVersion: 1.35.1\n" +
		"hooks:\n  afterJoin:\n    - command:\n        - /bin/true\n"
	if c.ToStore.Content != want || !c.ToStore.Secret {
		t.Errorf("it stores %+v", c.ToStore)
	}
	mentions(t, fmt.Sprint(c.Values()),
		"1.35.1 --kubernetes-version", "10.0.0.10 metadata apiserver_host", "raid0 default")
}

func TestValidateOnlyWarnsANodeOfAnUnsignedMirror(t *testing.T) {
	sources, h := onH100(t, "repos: {mirrors: ['http://mirror.invalid/apt']}", true)
	h.WriteFile(cluster.KubeletConfig, "{}")
	c, err := config.Resolve(t.Context(), sources, config.ForValidate)
	if err != nil {
		t.Fatal(err)
	}
	mentions(t, fmt.Sprint(c.Warnings), "config.yaml:1: repos.mirrors[0]: an unsigned http:// mirror")
}

func TestOnlyValidateDoesWithoutAnAnswerFromOCI(t *testing.T) {
	withCluster(t).Revoke(standin.UseClusters)
	sources, _ := onH100(t, idOnly, false)

	_, err := config.Resolve(t.Context(), sources, config.ForDaemon)
	lookup, _ := errors.AsType[config.LookupError](err)
	if lookup.State != result.Waiting || lookup.Reason != "OCINotAuthorized" {
		t.Errorf("the daemon gets %v", err)
	}
	c, err := config.Resolve(t.Context(), sources, config.ForValidate)
	if err != nil {
		t.Fatal(err)
	}
	mentions(t, fmt.Sprint(c.Warnings), "going on without the cluster's keys")
}
