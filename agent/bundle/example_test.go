package bundle

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"okenode/agent/config"
	"okenode/probes/host"
	"okenode/test/standin/h100"
)

const example = "../../docs/standin-sick-h100"

var update = flag.Bool("update", false, "take "+example+" again")

func TestTheExampleGivesTheVerdictsThatItWasTakenWith(t *testing.T) {
	if *update {
		takeExample(t)
	}
	h := open(t, example)
	same(t, "check", check.on(t, h), check.kept(t, h))
	same(t, "plan", plan.on(t, h), plan.kept(t, h))
	for name, want := range map[string]string{"gpu.count": "failed GPULost", "gpu.xid": "failed Xid79", "rdma.link": "failed PortDown", "disk.nvme": "ok"} {
		verdict(t, check.on(t, h), name, want)
	}
	if t.Failed() {
		t.Log("if the checks or the steps have changed on purpose: go test ./agent/bundle -run TestTheExample -update")
	}
}

func takeExample(t *testing.T) {
	m := sickNode(t)
	m.WriteFile(config.DefaultPath, m.config("steps: {storage: off}\n")) // which keeps the plan short
	taker := newTaker(m.Host.Host, "")
	// A directory can stand in for neither the disks' ioctl nor their filesystem.
	usage, warnings := host.Query[host.Usage]{ID: "usage"}, host.Query[byte]{ID: "disk.critical-warnings"}
	_, _ = usage.Get(taker.recorder, "/", func(*host.Host) (host.Usage, error) { return host.Usage{Used: 0.31}, nil })
	for i := range h100.Shape.Disks {
		_, _ = warnings.Get(taker.recorder, fmt.Sprintf("nvme%dn1", i), func(*host.Host) (byte, error) { return 0, nil })
	}
	must(t, os.RemoveAll(example))
	for name, content := range taker.take(t.Context(), "on a stand-in").Files {
		name = filepath.Join(example, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		must(t, os.WriteFile(name, []byte(strings.ReplaceAll(string(content), m.Root, "")), 0o644))
	}
}

// The archive is never taken again. A later okenode may ask it more than it holds, and must then say so.
func TestABundleOfFormat1StillOpens(t *testing.T) {
	archive, err := os.ReadFile("testdata/format-1.tar.gz")
	must(t, err)
	h := open(t, untar(t, archive))
	checks, steps := check.on(t, h), plan.on(t, h)
	verdict(t, checks, "gpu.xid", "failed Xid79")
	for name, want := range map[string]string{"gpu.count": "failed GPULost", "rdma.link": "failed PortDown", "runtime.crio": "ok", "download": "ok", "repos": "pending"} {
		res := checks.Find(name)
		if res.Name == "" {
			res = steps.Find(name)
		}
		if got := strings.TrimSpace(string(res.State) + " " + res.Reason); got != want && !strings.Contains(res.Message, "without that, it looks "+want) {
			t.Errorf("%s is %s (%s), want %s", name, got, res.Message, want)
		}
	}
}

// lacksDeclaredQuery matches a gap such as "pci.acs-redirects", and not one such as "read".
var lacksDeclaredQuery = regexp.MustCompile(`has no answer to "\w+\.`)

// This archive is never taken again either. Each verdict that it was taken with must still come out, if only
// beside a file that the bundle does not hold.
func TestABundleOfTheFirstReleaseOpensWhole(t *testing.T) {
	archive, err := os.ReadFile("testdata/first-release.tar.gz")
	must(t, err)
	h := open(t, untar(t, archive))
	for _, c := range []command{check, plan} {
		replayed, kept := c.on(t, h), c.kept(t, h)
		if len(kept.All()) == 0 || len(replayed.GPUs) != len(kept.GPUs) || len(replayed.Ports) != len(kept.Ports) {
			t.Errorf("%s has %d GPUs and %d ports", c.name, len(replayed.GPUs), len(replayed.Ports))
		}
		for _, res := range kept.All() {
			want := strings.TrimSpace(string(res.State) + " " + res.Reason)
			message := replayed.Find(res.Name).Message
			if lacksDeclaredQuery.MatchString(message) {
				t.Errorf("%s: %s; if a query's ID or subject has changed, stored bundles need a migration", res.Name, message)
			}
			if !strings.Contains(message, "without that, it looks "+want) {
				verdict(t, replayed, res.Name, want)
			}
		}
	}
}
