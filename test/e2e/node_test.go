//go:build e2e

// Package e2e runs the packaged okenode in the lab's guest.
package e2e

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"okenode/agent/report"
	"okenode/probes/result"
	"okenode/test/lab"
	"okenode/test/lab/image"
	"okenode/test/scenario"
)

const (
	root     = "../.."
	patience = 6 * time.Minute
)

// node is a guest with its lab, bound to a test.
type node struct {
	*testing.T
	lab   *lab.Lab
	guest *lab.Guest
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func newNode(t *testing.T) *node { return newNodeWith(t, image.Debian13) }

// newNodeWith lets the test run beside others. What comes before it runs while no guest is up, so a test
// compiles there: a guest that boots beside a compiler misses its deadlines.
func newNodeWith(t *testing.T, debian image.Debian) *node {
	must(image.Build(t.Context(), io.Discard, debian))(t)
	t.Parallel()
	return newNodeAlone(t, debian)
}

// newNodeAlone is for a test that boots more than one guest.
func newNodeAlone(t *testing.T, debian image.Debian) *node {
	n := &node{T: t, lab: must(lab.NewWith(t.Context(), io.Discard, debian))(t)}
	t.Cleanup(func() {
		if t.Failed() && n.guest != nil {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			out, _ := n.guest.Run(ctx, "okenode status --verbose; systemctl list-jobs; tail -n 15 /run/okenode/*.log; journalctl -n 70 -u 'okenode*' -u oke -u '*.mount'; journalctl -n 8 -u crio -u kubelet")
			t.Log(out)
			events, _ := n.lab.Cluster.Kubectl(ctx, "get", "events", "--all-namespaces", "--field-selector", "type=Warning")
			t.Log(events)
		}
		if err := n.lab.Close(); err != nil {
			t.Error(err)
		}
	})
	return n
}

// installed returns a machine that has okenode's package and no config.
func installed(t *testing.T) *node { return installedOn(t, image.Debian13) }

func installedOn(t *testing.T, debian image.Debian) *node {
	n := newNodeWith(t, debian)
	n.guest = must(n.lab.Restore(t.Context()))(t)
	n.install()
	return n
}

func (n *node) install() {
	n.sh("curl -fsS -o /root/okenode.deb " + must(n.lab.Publish(root+"/"+scenario.Package))(n.T) + " && dpkg -i /root/okenode.deb")
}

// part runs a subtest on the same machine. Later parts build on it, so its failure ends the test.
func (n *node) part(name string, test func(n *node)) {
	if !n.Run(name, func(t *testing.T) { test(&node{T: t, lab: n.lab, guest: n.guest}) }) {
		n.FailNow()
	}
}

func (n *node) ok(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *node) sh(script string) string {
	n.Helper()
	return strings.TrimSpace(must(n.guest.Run(n.Context(), "set -e; "+script))(n.T))
}

// script runs a file of testdata in the guest.
func (n *node) script(name string, args ...string) {
	n.Helper()
	n.write("/root/"+name, string(must(os.ReadFile("testdata/"+name))(n.T)))
	n.sh("bash /root/" + name + " " + strings.Join(args, " "))
}

func (n *node) write(path, content string) {
	n.Helper()
	n.ok(n.guest.Write(n.Context(), path, []byte(content), 0o644))
}

// configure writes the config and has the daemon read it.
func (n *node) configure(config string) {
	n.Helper()
	n.write("/etc/okenode/config.yaml", config)
	n.sh("systemctl restart okenode")
}

func (n *node) kubectl(args ...string) string {
	n.Helper()
	return strings.TrimSpace(must(n.lab.Cluster.Kubectl(n.Context(), args...))(n.T))
}

// field returns a JSONPath of the Node, or "" if there is no Node.
func (n *node) field(path string) string {
	n.Helper()
	return n.kubectl("get", "node", lab.NodeName, "--ignore-not-found", "-o", "jsonpath={"+path+"}")
}

func (n *node) eventually(what string, done func() bool) {
	n.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			n.Fatalf("still waiting after %v for %s", patience, what)
		}
	}
}

// await returns the named step or check once it stands for the reason.
func (n *node) await(name, reason string) result.Result {
	n.Helper()
	var res result.Result
	n.eventually(name+" to give "+reason, func() bool {
		var r report.Report
		out, _ := n.guest.Run(n.Context(), "cat "+report.StatusFile.Path) // cheaper than the command, under emulation
		if json.Unmarshal([]byte(out), &r) != nil {
			return false
		}
		res = r.Find(name)
		return res.Reason == reason && res.State != result.Running
	})
	return res
}

// explains checks that a stuck step says why in all three places.
func (n *node) explains(name, reason string, words ...string) {
	n.Helper()
	if res := n.await(name, reason); res.Remedy == "" {
		n.Errorf("%s gives %s with no remedy", name, reason)
	}
	words = append(words, reason)
	n.contains(n.sh("okenode status || true"), words...)
	n.contains(n.sh("journalctl -u okenode -p warning -o cat STEP="+name+" REASON="+reason), words...)
	n.eventually("the console to show "+reason, func() bool { return strings.Contains(n.guest.Console(), reason) })
}

func (n *node) awaitPhase(phase report.Phase) {
	n.Helper()
	n.eventually("the Node's phase "+string(phase), func() bool { return n.field(`.metadata.annotations.okenode\.io/phase`) == string(phase) })
}

// condition waits until the Node's condition has the status and reason, and returns its message.
func (n *node) condition(name, status, reason string) string {
	n.Helper()
	var message string
	n.eventually(name+" to be "+status+" for "+reason, func() (found bool) {
		at := `.status.conditions[?(@.type=="` + name + `")]`
		message, found = strings.CutPrefix(n.field(at+".status} {"+at+".reason} {"+at+".message"), status+" "+reason+" ")
		return found
	})
	return message
}

// event waits until the Node has an event with the reason, and returns the messages of all such.
func (n *node) event(reason string) string {
	n.Helper()
	var messages string
	n.eventually("the event "+reason, func() bool {
		messages = n.eventsSoFar(reason)
		return messages != ""
	})
	return messages
}

// eventsSoFar is event without the wait.
func (n *node) eventsSoFar(reason string) string {
	n.Helper()
	return n.kubectl("get", "events", "--field-selector", "source=okenode,reason="+reason, "-o", "jsonpath={.items[*].message}")
}

func (n *node) contains(text string, words ...string) {
	n.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			n.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

func (n *node) equal(what, got, want string) {
	n.Helper()
	if got != want {
		n.Errorf("%s is\n%s\nand should be\n%s", what, got, want)
	}
}

// runsPod shows that a new pod runs, from the array.
func (n *node) runsPod(name string) {
	n.Helper()
	n.ok(scenario.RunPod(n.Context(), n.lab, name))
	n.eventually("the pod's file on the array", func() bool {
		return strings.Contains(n.sh(scenario.PodFiles+" || true"), "scratch/hello:hello from "+name)
	})
}

// files lists what okenode could change on disk, with the times of the last change.
const files = `find /etc/apt /etc/crio /etc/mdadm /etc/oke* /etc/sysctl.d /etc/systemd /etc/nvidia-container-runtime /var/lib/dpkg/status \
  \( -type f -o -type l \) ! -name 00-default.conf ! -name 00-extra-args.conf -printf '%p %T@\n' | sort`

// bootstraps counts the runs of the stand-in oke.
const bootstraps = "cat /var/log/oke-standin.log 2>/dev/null | wc -l"

// applied lists the changes that the daemon has started in this boot.
const applied = "journalctl -b -u okenode -o cat STATE=running"
