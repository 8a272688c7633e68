//go:build e2e && full

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"okenode/agent/report"
	"okenode/test/lab/image"
	"okenode/test/lab/process"
	"okenode/test/scenario"
)

// olderPackage is the version that an upgrade starts from.
const olderPackage = "0.1.1"

// packRPM puts the host's rpm, with its libraries, in $1/rpm.tar. The guest's tree has none, as Ubuntu's has not.
const packRPM = `cd "$1"; mkdir -p opt/rpm
cp /usr/bin/rpm $(ldd /usr/bin/rpm | grep -o '/[^ ]*') opt/rpm
tar -cf rpm.tar opt/rpm -C / usr/lib/rpm`

// rpm is that program. Its database is empty, so it cannot check dependencies.
const rpm = "/opt/rpm/ld-linux-x86-64.so.2 --library-path /opt/rpm /opt/rpm/rpm --dbpath /var/lib/rpm --noplugins --nodeps "

const (
	daemon     = "systemctl show -p MainPID --value okenode"
	packageOwn = "ls -d /usr/bin/okenode /usr/*/okenode /usr/lib/systemd/system/okenode* /usr/share/man/*/okenode* /etc/systemd/system/*.wants/okenode.service 2>/dev/null || true"
)

func TestPackagesComeAndGoUnderARunningPod(t *testing.T) {
	older := t.TempDir()
	must(process.Output(process.Command(t.Context(), "make", "-C", root, "deb", "rpm", "VERSION="+olderPackage, "BIN="+older, "DIST="+older)))(t)
	version := strings.TrimSpace(must(process.Output(process.Command(t.Context(), "dpkg-deb", "--field", filepath.Join(root, scenario.Package), "Version")))(t))

	for _, format := range []struct{ name, install, verify, remove, purge string }{
		{"deb", "dpkg --install ", "dpkg --verify okenode | grep -v /usr/share/doc || true", "dpkg --remove okenode", "dpkg --purge okenode"},
		{"rpm", rpm + "--upgrade ", rpm + "--verify okenode", rpm + "--erase okenode", ""},
	} {
		t.Run(format.name, func(t *testing.T) {
			n := newNode(t)
			n.guest = must(n.lab.Restore(t.Context()))(t)
			if format.name == "rpm" {
				n.ok(image.InstallOnHost(t.Context(), os.Stderr, "rpm"))
				n.ok(process.Run(t.Context(), "sh", "-ec", packRPM, "sh", older))
				n.sh("curl -fsS " + must(n.lab.Publish(older+"/rpm.tar"))(t) + " | tar -xC /")
			}
			install := func(n *node, dir string) {
				file := "okenode_amd64." + format.name
				n.sh("cd /root; curl -fsSO " + must(n.lab.Publish(filepath.Join(dir, file)))(n.T) + "; " + format.install + file)
			}
			reports := func(n *node, version string) {
				n.eventually("the Node to show okenode "+version, func() bool { return n.field(`.metadata.annotations.okenode\.io/version`) == version })
				n.awaitPhase(report.Ready)
			}
			var before string
			// undisturbed also shows that systemd has not been reloaded.
			undisturbed := func(n *node) {
				n.equal("the services", n.sh(running), before)
				n.equal("the pod", n.kubectl("get", "pod", "busy", "-o", "jsonpath={.status.phase} {.status.containerStatuses[0].restartCount}"), "Running 0")
				n.equal("the number of bootstraps", n.sh(bootstraps), "1")
				n.equal("the data", n.sh("cat /mnt/nvme/data"), "kept")
			}

			n.part("without a config, installing starts nothing", func(n *node) {
				install(n, older)
				n.equal("the unit", n.sh("systemctl is-enabled okenode; systemctl is-active okenode || true"), "enabled\ninactive")
				n.equal("the arrays", n.sh("grep -s ^md /proc/mdstat || true"), "")
			})
			n.part("the hardened daemon joins, and sees the host's mounts", func(n *node) {
				n.configure(scenario.Config(n.lab))
				reports(n, olderPackage)
				n.runsPod("busy")
				n.contains(n.sh("cat /proc/$("+daemon+")/status"), "Seccomp:\t2", "NoNewPrivs:\t0")
				n.equal("its mount namespace", n.sh("readlink /proc/$("+daemon+")/ns/mnt"), n.sh("readlink /proc/1/ns/mnt"))
				before = n.sh("echo kept >/mnt/nvme/data; " + running)
			})
			n.part("an upgrade restarts only okenode", func(n *node) {
				pid := n.sh(daemon)
				n.sh("echo older >/var/lib/okenode/okenode.service") // as if the unit had changed too
				install(n, root+"/dist")
				reports(n, version)
				if n.sh(daemon) == pid {
					n.Error("the older daemon still runs")
				}
				n.equal("the files that differ from the package", n.sh(format.verify), "")
				n.equal("the unit", n.sh("systemctl is-enabled okenode"), "enabled")
				undisturbed(n)
			})
			n.part("removal stops the daemon and keeps the config", func(n *node) {
				n.sh(format.remove + "; test -s /etc/okenode/config.yaml")
				n.equal("what is left", n.sh(packageOwn+"; pgrep -x okenode || true"), "")
				n.awaitPhase(report.Stopped)
				undisturbed(n)
			})
			n.part("installed again, it carries on", func(n *node) {
				install(n, root+"/dist")
				reports(n, version)
				n.sh("test -L /etc/systemd/system/multi-user.target.wants/okenode.service")
				undisturbed(n)
			})
			if format.purge == "" {
				return
			}
			n.part("a purge takes the config, and keeps what a later leave needs", func(n *node) {
				n.sh(format.purge + "; test -s /var/lib/okenode/written.jsonl")
				n.equal("what is left", n.sh(packageOwn+"; pgrep -x okenode || true; ls -d /etc/okenode/config.yaml 2>/dev/null || true"), "")
				undisturbed(n)
			})
		})
	}
}
