//go:build e2e && full

package e2e

import (
	"strings"
	"testing"

	"okenode/test/lab"
	"okenode/test/scenario"
)

// The lab's repository ignores a password, so this shows only where it ends up, and that apt's sandbox can use it.
func TestAMirrorsPasswordIsForAptAlone(t *testing.T) {
	n := installed(t)
	private := strings.Replace(lab.RepositoryBaseURL, "//", "//ci:hunter2@", 1)
	configure := func(n *node, config string) {
		config = strings.Replace(config, lab.RepositoryBaseURL, private, 1)
		n.configure(config + "steps: {storage: off, packages: off, runtime: off, join: off}\n")
	}
	n.part("an unsigned http mirror must be asked for", func(n *node) {
		configure(n, scenario.ConfigWithoutHTTPConsent(n.lab))
		n.contains(n.await("repos", "UnsignedHTTPMirror").Remedy, "repos.allowUnsignedHTTP")
		n.sh("test ! -e /etc/apt/sources.list.d/okenode.sources")
	})
	n.part("the download works, and no other user finds the password", func(n *node) {
		configure(n, scenario.Config(n.lab))
		n.eventually("the download", func() bool { return strings.Contains(n.sh("okenode status --verbose || true"), "is downloaded") })
		n.equal("the mirror list", n.sh("stat -c '%U %a' /etc/apt/okenode-mirror-1.txt"), "_apt 600")
		// The test has written the config itself, readable by all.
		const search = "grep -rls hunter2 /etc/apt /var/lib/apt /var/cache/apt /var/log/apt /var/lib/okenode /run/okenode"
		n.equal("the files that show it", n.sh("runuser -u nobody -- "+search+" || true"), "")
		n.contains(n.sh("runuser -u nobody -- apt-cache policy kubelet"), "mirror+file:/etc/apt/okenode-mirror-1.txt")
	})
}
