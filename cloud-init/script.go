package cloudinit

import (
	"strings"

	"github.com/kballard/go-shellquote"

	"okenode/bootstrap/repos"
)

// The install script's parts. They are plain text, since text/template makes the linker keep every
// method of every type, which costs the daemon several MiB of resident memory.
const (
	head = `#!/bin/sh
set -eu
fail() { echo "okenode-install: $1; trying again" >&2; exit 1; }
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l NEEDRESTART_SUSPEND=1
`
	useProxy = `export http_proxy=@PROXY@ https_proxy=@PROXY@ no_proxy=@NO_PROXY@
`
	download = `package=/run/okenode-package@FORMAT@
# Every user can read a command line, and the URL may have a token. printf is built in.
printf '%s\n' @CURL_CONFIG@ |
  curl --config - --globoff --fail --silent --show-error --location ` +
		`--connect-timeout 20 --max-time 600 --output $package ||
  fail "cannot download the package"
echo "@SHA256@  $package" | sha256sum --check --status || fail "the package does not have the SHA-256 in the user data"
`
	installRPM = `rpm --upgrade --replacepkgs $package || fail "rpm cannot install the package"
rm $package
`
	installDeb = `dpkg --install $package || ` +
		`{ dpkg --configure --pending --force-confold; fail "dpkg cannot install the package"; }
rm $package
`
	addKey = `mkdir -p /etc/apt/keyrings
printf '%s\n' @KEY@ >/etc/apt/keyrings/okenode.asc
`
	addMirrorList = `# Every user can read a source, so the URL goes into a list that only apt can read.
(umask 077; printf '%s\n' @MIRROR@ >` + repos.InstallMirrorList + `)
chown _apt ` + repos.InstallMirrorList + `
`
	installFromRepository = `list=` + repos.InstallSourcePath + `
printf '%s\n' @SOURCE@ >$list
# Only this source is refreshed: the image may have a dead one.
apt-get update -qq -o Dir::Etc::SourceList=$list ` +
		`-o Dir::Etc::SourceParts=- -o APT::Get::List-Cleanup=0 >/dev/null 2>&1 || true
apt-get install -qq --yes --no-remove okenode >/dev/null 2>&1 || {
  dpkg --configure --pending --force-confold || true
  fail "apt cannot install okenode from the repository in $list"
}
`
	tail = `systemctl start --no-block okenode.service
sync
touch /etc/okenode/installed
`
)

func (o *Options) script() string {
	script := head
	if o.Proxy != "" {
		script += useProxy
	}
	if repos.IsPrivate(o.repositoryURL()) {
		script += addMirrorList
	}
	switch {
	case o.format() == ".rpm":
		script += download + installRPM
	case o.URL != "":
		script += download + installDeb
	case o.Key != "":
		script += addKey + installFromRepository
	default:
		script += installFromRepository
	}
	quote := shellquote.Join
	curlConfig := `url = "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(o.URL) + `"`
	return strings.NewReplacer(
		"@PROXY@", quote(o.Proxy), "@NO_PROXY@", quote(o.NoProxy),
		"@FORMAT@", o.format(), "@CURL_CONFIG@", quote(curlConfig), "@SHA256@", o.SHA256,
		"@KEY@", quote(o.Key), "@MIRROR@", quote(o.repositoryURL()), "@SOURCE@", quote(o.source()),
	).Replace(script + tail)
}
