package packages

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"okenode/bootstrap/repos"
	"okenode/probes/cluster"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

// The recorded output is in the words of apt 2.6 and dpkg 1.21.
const (
	name       = "oci-oke-node-all-1.34.2"
	mirror     = "https://mirror.invalid/p/S3CRET/oke"
	statusPath = "/var/lib/dpkg/status"
	archive    = archiveDir + "/" + name + "_1.34.2_amd64.deb"
	reading    = "Reading package lists...\n"
	simulation = reading + "Inst kubelet (1.34.2 stable [amd64])\nInst " + name + " (1.34.2 stable [amd64])\nConf kubelet (1.34.2 stable [amd64])\n"

	update   = "apt-get update"
	simulate = "apt-get install --simulate"
	download = "apt-get install --download-only"
	install  = "apt-get install -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold"
	repair   = "dpkg --configure --pending --force-confdef --force-confold"
)

func entry(name, state string) string {
	return "Package: " + name + "\nStatus: install ok " + state + "\n\n"
}

// machine is one on which everything works.
func machine(t *testing.T) (*fakehost.Host, Node) {
	h := fakehost.New(t, map[string]string{
		"/etc/os-release": "ID=ubuntu\nVERSION_CODENAME=jammy\n", statusPath: entry("bash", "installed"),
		"/var/lib/dpkg/lock-frontend": "", "/proc/812/comm": "unattended-upgr\n",
	})
	h.On(update, fakehost.Say("Hit:1 "+mirror+" stable InRelease\n"+reading))
	h.On(simulate, fakehost.Say(simulation))
	h.On("apt-get install --print-uris", func([]string) (string, error) {
		if h.Exists(archive) {
			return reading + "Need to get 0 B/664 B of archives.\n", nil
		}
		return reading + "'" + mirror + "/pool/" + name + ".deb' " + name + "_1.34.2_amd64.deb 664 \n", nil
	})
	h.On(download, func([]string) (string, error) {
		h.WriteFile(archive, "deb")
		return "Download complete and in download only mode\n", nil
	})
	h.On(install, leaves(h, entry(name, "installed")))
	h.On(repair, leaves(h, entry("kubelet", "installed")))
	return h, Node{
		Settings: Settings{LockTimeout: time.Hour}, Repos: repos.Settings{Mirrors: []string{mirror}},
		Version: "1.34.2", Kubelet: cluster.Kubelet{Host: h.Host},
	}
}

// leaves is a run of dpkg that ends with the given database.
func leaves(h *fakehost.Host, status string) fakehost.Reply {
	return func([]string) (string, error) {
		h.Remove("/var/lib/dpkg/updates/0001")
		h.WriteFile(statusPath, status)
		return "", nil
	}
}

// expect takes the state and reason as in "blocked DpkgBroken", and a part of the message.
func expect(t *testing.T, res result.Result, verdict, message string) {
	t.Helper()
	if strings.TrimSpace(string(res.State)+" "+res.Reason) != verdict || !strings.Contains(res.Message, message) {
		t.Errorf("got %+v, want %s with %q", res.Finding, verdict, message)
	}
	if shown := fmt.Sprint(res); strings.Contains(shown, "S3CRET") {
		t.Errorf("a secret shows: %s", shown)
	}
}
