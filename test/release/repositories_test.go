//go:build e2e && full

package release

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"okenode/test/lab/process"
)

// serve returns the URL of a stand-in for a bucket.
func (d *desk) serve(dir string) string {
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	d.Cleanup(server.Close)
	return server.URL
}

// aptFetches is a script that has apt, on a new temporary root, fetch okenode to ./fetched.deb.
func aptFetches(url, arch, trust string) string {
	return fmt.Sprintf(`rm -rf apt-root; mkdir -p apt-root/{etc/apt/{preferences.d,apt.conf.d},var/lib/dpkg,var/cache/apt}; touch apt-root/var/lib/dpkg/status
echo "deb [%s] %s/apt stable main" >apt-root/etc/apt/sources.list
export APT_CONFIG=$PWD/apt-root/apt.conf
echo "Dir \"$PWD/apt-root\"; APT::Architecture %s; APT::Architectures { %[3]s; }; APT::Sandbox::User root; Acquire::http::Proxy DIRECT;" >"$APT_CONFIG"
(cd apt-root; apt-get update --error-on=any; apt-get download okenode; mv okenode_*.deb ../fetched.deb)
`, trust, url, arch)
}

// base stands in for the distribution's packages.
const base = `Name: base
Version: 1
Release: 1
Summary: stand-in for a distribution
License: none
BuildArch: noarch
Provides: /bin/sh, libc.so.6(GLIBC_2.28)(64bit)
%description
%files
`

// dnfInstalls is a script that has dnf install okenode in ./dnf-root, without its scriptlets.
func dnfInstalls(url, arch, trust string) string {
	asRoot := ""
	if os.Geteuid() != 0 {
		asRoot = "unshare --map-root-user "
	}
	return fmt.Sprintf(`rm -rf dnf-root
printf '[main]\nreposdir=/nowhere\ntsflags=noscripts\n[okenode]\nname=okenode\nbaseurl=%s/dnf\nproxy=\n%s\n' >dnf.conf
echo '%s' >base.spec; rpmbuild --quiet -bb --define "_topdir $PWD/rpmbuild" base.spec
%sdnf --config "$PWD/dnf.conf" --installroot "$PWD/dnf-root" --releasever 8 --forcearch %s --noplugins --assumeyes install okenode rpmbuild/RPMS/noarch/base-1-1.noarch.rpm
`, url, trust, base, asRoot, cpus[arch])
}

func TestAptAndDnfReadTheUnsignedTrees(t *testing.T) {
	d := newDesk(t)
	url := d.serve(root + "/dist")
	for arch := range cpus {
		d.sh(aptFetches(url, arch, "trusted=yes") + `cmp fetched.deb "$RELEASE/okenode_` + arch + `.deb"`)
		d.unpack(arch)
		d.sh(dnfInstalls(url, arch, "gpgcheck=0") + "cmp {dnf-root," + arch + "}/usr/bin/okenode; diff -r {dnf-root," + arch + "}/usr/libexec")
	}
}

// keyring gives the scripts an empty one.
func (d *desk) keyring() {
	// gpg's socket needs a short path.
	home, err := os.MkdirTemp("", "gpg")
	if err != nil {
		d.Fatal(err)
	}
	d.set("GNUPGHOME", home)
	d.Cleanup(func() {
		_ = process.Run(context.Background(), "gpgconf", "--homedir", home, "--kill", "all")
		_ = os.RemoveAll(home)
	})
}

func (d *desk) newKey(name, algorithm string) {
	d.sh("gpg --batch --passphrase '' --quick-generate-key " + name + " " + algorithm + " sign; gpg --armor --export " + name + " >" + name + ".asc")
}

func TestASignedReleaseIsTakenOnlyWithItsKey(t *testing.T) {
	d := newDesk(t)
	d.keyring()
	d.newKey("release@okenode.invalid", "rsa3072")
	d.newKey("other@okenode.invalid", "rsa3072")
	d.sh(`make -C "$ROOT" package SIGNING_KEY=release@okenode.invalid DIST="$PWD/dist" VERSION=` + d.version())
	url, others := d.serve(d.dir+"/dist"), d.dir+"/other@okenode.invalid.asc"

	d.sh("cd dist; gpg --dearmor <okenode.asc >../key.gpg; gpgv --keyring ../key.gpg SHA256SUMS.asc SHA256SUMS; sha256sum --check SHA256SUMS")
	for arch := range cpus {
		d.sh(aptFetches(url, arch, "signed-by=$PWD/dist/apt/okenode.asc") + "cmp fetched.deb dist/okenode_" + arch + ".deb")
		d.sh(dnfInstalls(url, arch, `gpgcheck=1\nrepo_gpgcheck=1\ngpgkey=`+url+"/dnf/okenode.asc") + "test -x dnf-root/usr/bin/okenode")
	}
	d.refuses(aptFetches(url, "amd64", "signed-by="+others), "NO_PUBKEY")
	d.refuses(dnfInstalls(url, "amd64", `gpgcheck=0\nrepo_gpgcheck=1\ngpgkey=file://`+others), "repomd.xml GPG signature verification error")
	d.refuses(dnfInstalls(url, "amd64", `gpgcheck=1\ngpgkey=file://`+others), "GPG check FAILED")
}

func TestAKeyThatCannotServeIsRefusedBeforeTheBuild(t *testing.T) {
	d := newDesk(t)
	d.keyring()
	d.newKey("curve@okenode.invalid", "ed25519")
	const build = `make -C "$ROOT" package DIST="$PWD/dist" VERSION=0.1.1 SIGNING_KEY=`
	d.refuses(build+"nobody@okenode.invalid", "names no secret key")
	d.refuses(build+"curve@okenode.invalid", "not an RSA key")
	d.sh("test ! -e dist")
}
