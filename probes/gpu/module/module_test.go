package module

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"okenode/probes/host"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

type files = probetest.Files

const (
	oracle = "6.8.0-1018-oracle"
	newer  = "6.8.0-1020-oracle"
	uek    = "5.15.0-300.163.18.el8uek.x86_64"
	el9    = "5.14.0-427.13.1.el9_4.x86_64"

	osrelease  = "/proc/sys/kernel/osrelease"
	secureVar  = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
	libelf     = "elfutils-libelf-devel-0.190-2.el8.x86_64"
	madison    = "apt-cache -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= madison linux-headers-" + oracle + " linux-libc-dev"
	aptOffer   = " | 6.8.0-1018.19 | http://archive.example/ubuntu noble-updates/main amd64 Packages\n"
	aptWitness = "linux-libc-dev" + aptOffer
)

var (
	ubuntu      = files{osrelease: oracle + "\n", "/usr/bin/apt-cache": "#!/bin/sh"}
	oracleLinux = files{osrelease: uek, "/usr/bin/dnf": "#!/bin/sh", "/etc/os-release": "ID=\"ol\"\nID_LIKE=\"fedora\"\n"}
	nouveau     = files{"/sys/module/nouveau/refcnt": "0"}
	secure      = files{secureVar: "\x06\x00\x00\x00\x01"}

	installable = result.OK.Say("package lists offer the headers")
)

func warning(reason, message string) result.Finding {
	return result.Warning.Because(result.Reason{Code: reason}, "%s", message)
}

func unknown(message string) result.Finding {
	return result.Unknown.Because(result.Reason{Code: "CannotProbe"}, "%s", message)
}

func headersOf(release string) files {
	return files{"/lib/modules/" + release + "/build": "-> /usr/src/headers", "/usr/src/headers/Makefile": "VERSION = 6"}
}

func modulesOf(release, lines string) files {
	return files{"/lib/modules/" + release + "/modules.dep": "kernel/fs/xfs/xfs.ko.zst:\n" + lines + "\n"}
}

func dnfCache(repo string, rpms ...string) files {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	for _, rpm := range rpms {
		fmt.Fprintf(w, "<package type=\"rpm\">\n<description>%s</description>\n<location href=\"getPackage/%s.rpm\"/>\n</package>\n", strings.Repeat("long ", 2000), rpm)
	}
	w.Close()
	return files{"/var/cache/dnf/" + repo + "-e4c6155830ad002c/repodata/5e1f-primary.xml.gz": packed.String()}
}

func machine(t *testing.T, tree files, output probetest.Output) *host.Host {
	t.Helper()
	h := probetest.Host(t, tree)
	h.System = output
	return h
}

func TestSaysWhetherADriverCanBeHad(t *testing.T) {
	built := ubuntu.With(headersOf(oracle))
	onDisk := result.OK.Say("is on disk").Fix("modprobe nvidia")
	uekHeaders := dnfCache("uek", "kernel-uek-devel-"+uek)
	zstd := files{"/var/cache/dnf/epel-0123456789abcdef/repodata/1-primary.xml.zst": "\x28\xb5\x2f\xfd and so on"}
	for name, c := range map[string]struct {
		tree   files
		output probetest.Output
		want   result.Finding
	}{
		"a module on disk needs no headers":   {tree: ubuntu.With(modulesOf(oracle, "updates/dkms/nvidia.ko.zst: kernel/drm.ko")), want: onDisk},
		"Debian's name for the module counts": {tree: ubuntu.With(modulesOf(oracle, "updates/dkms/nvidia-current.ko:")), want: onDisk},
		"modules with like names do not":      {tree: built.With(modulesOf(oracle, "kernel/nvidiafb.ko:\nkernel/nvidia/typec_nvidia.ko:")), want: result.OK.Say("are installed")},
		"a dangling build link is no headers": {tree: ubuntu.With(files{"/lib/modules/" + oracle + "/build": "-> /usr/src/gone"}), output: probetest.Output{madison: aptWitness}, want: warning("HeadersUnavailable", oracle)},
		"apt offers the headers":              {tree: ubuntu, output: probetest.Output{madison: "linux-headers-" + oracle + aptOffer + aptWitness}, want: installable},
		"apt offers only another flavour":     {tree: ubuntu, output: probetest.Output{madison: "linux-headers-" + oracle + "-64k" + aptOffer + aptWitness}, want: warning("HeadersUnavailable", "linux-headers-"+oracle).Fix("apt-get update")},
		"apt without lists cannot tell":       {tree: ubuntu, output: probetest.Output{madison: ""}, want: unknown("no package list").Fix("apt-get update")},
		"a failing apt cannot tell":           {tree: ubuntu, want: unknown("exit status 1")},

		"dnf offers UEK's headers and libelf":    {tree: oracleLinux.With(uekHeaders, dnfCache("baseos", libelf)), want: installable},
		"dnf lacks libelf":                       {tree: oracleLinux.With(uekHeaders), want: warning("HeadersUnavailable", "lack elfutils-libelf-devel")},
		"an installed libelf need not be listed": {tree: oracleLinux.With(uekHeaders, files{"/usr/include/libelf.h": "x"}), want: installable},
		"dnf offers only other releases":         {tree: oracleLinux.With(dnfCache("uek", "kernel-uek-devel-5.15.0-301.el8uek.x86_64", libelf)), want: warning("HeadersUnavailable", "kernel-uek-devel-"+uek).Fix("dnf makecache")},
		"a 64k kernel has its own headers":       {tree: oracleLinux.With(files{osrelease: "5.14.0-1.el9.aarch64+64k"}, dnfCache("a", "kernel-64k-devel-5.14.0-1.el9.aarch64", libelf)), want: installable},
		"dnf without a cache cannot tell":        {tree: oracleLinux, want: unknown("no package list").Fix("dnf makecache")},
		"other repositories prove nothing":       {tree: oracleLinux.With(dnfCache("oke", "kubelet-1.34.2-1.x86_64")), want: unknown("no package list")},
		"an unreadable list may hold the rest":   {tree: oracleLinux.With(uekHeaders, zstd), want: unknown("primary.xml.zst")},
		"an unreadable list hides no offer":      {tree: oracleLinux.With(uekHeaders, zstd, dnfCache("baseos", libelf)), want: installable},
		"no package manager cannot tell":         {tree: files{osrelease: oracle}, want: unknown("neither apt nor dnf")},
		"no kernel release cannot tell":          {want: unknown("release")},

		"nouveau blocks a module on disk":    {tree: ubuntu.With(nouveau, modulesOf(oracle, "extra/nvidia.ko.xz:")), want: warning("NouveauLoaded", "is on disk").Fix("reboot. Then run `modprobe nvidia`")},
		"an obstacle outranks not knowing":   {tree: ubuntu.With(nouveau), want: warning("NouveauLoaded", "cannot tell whether the headers")},
		"Secure Boot on is an obstacle":      {tree: built.With(secure), want: warning("SecureBootOn", "unsigned")},
		"Secure Boot off is none":            {tree: built.With(files{secureVar: "\x06\x00\x00\x00\x00"}), want: result.OK.Say("can be built")},
		"firmware without Secure Boot is ok": {tree: built.With(files{"/sys/firmware/efi/efivars/BootOrder-8be4df61": "x"}), want: result.OK.Say("can be built")},
		"unmounted efivars cannot tell":      {tree: built.With(files{"/sys/firmware/efi/fw_platform_size": "64"}), want: unknown("Secure Boot")},
		"a short variable cannot tell":       {tree: built.With(files{secureVar: "\x06"}), want: unknown("Secure Boot")},
	} {
		t.Run(name, func(t *testing.T) {
			probetest.Want(t, Judge(Look(t.Context(), machine(t, c.tree, c.output), false)), c.want)
		})
	}
}

func TestNamesEveryObstacleWithItsRemedy(t *testing.T) {
	tree := oracleLinux.With(nouveau, secure, files{osrelease: el9, "/etc/os-release": "ID=rhel"}, dnfCache("a", "kernel-devel-5.14.0-1.el9.x86_64"))
	got := Judge(Look(t.Context(), machine(t, tree, nil), false))
	for message, remedy := range map[string]string{"no entitlement": "register", "kernel-devel-" + el9: "dnf makecache", "nouveau": "blacklist", "Secure Boot": "mokutil"} {
		probetest.Want(t, got, warning("EntitlementMissing", message).Fix("%s", remedy))
	}
}

func TestACapturedTreeIsNotGuessedAt(t *testing.T) {
	h := probetest.Captured(t, ubuntu.With(modulesOf(oracle, ""), files{"/boot/vmlinuz": "-> vmlinuz-" + newer}))
	probetest.Want(t, Judge(Look(t.Context(), h, false)), unknown(host.ErrUnavailable.Error()))
	probetest.Want(t, Judge(Look(t.Context(), h, true)), unknown("modules.dep"))
}

func TestReadingDNFsCacheEndsWithTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	h := machine(t, oracleLinux.With(dnfCache("uek", "kernel-uek-devel-"+uek, libelf)), nil)
	probetest.Want(t, Judge(Look(ctx, h, false)), unknown("canceled"))
}

func TestWarnsWhenTheNextKernelHasNoModule(t *testing.T) {
	upgraded := ubuntu.With(files{"/boot/vmlinuz": "-> vmlinuz-" + newer}, modulesOf(newer, ""))
	fine, lost := result.OK.Say("is loaded"), warning("NextKernelNoModule", newer).Fix("dkms autoinstall -k %s", newer)
	for name, c := range map[string]struct {
		tree   files
		output probetest.Output
		want   result.Finding
	}{
		"nothing is known of /boot":             {want: fine},
		"the same kernel comes next":            {tree: ubuntu.With(secure, files{"/boot/vmlinuz": "-> vmlinuz-" + oracle}), want: fine},
		"the next kernel has a module":          {tree: upgraded.With(modulesOf(newer, "updates/dkms/nvidia.ko:")), want: fine},
		"only the running kernel has one":       {tree: upgraded.With(modulesOf(oracle, "updates/dkms/nvidia.ko:")), want: lost},
		"grubby names a kernel without modules": {tree: oracleLinux, output: probetest.Output{"grubby --default-kernel": "/boot/vmlinuz-" + newer + "\n"}, want: lost},
		"the GPU Operator builds at each boot":  {tree: upgraded.With(files{"/run/nvidia/driver/usr/bin/nvidia-smi": "x"}), want: fine},
	} {
		t.Run(name, func(t *testing.T) {
			probetest.Want(t, Judge(Look(t.Context(), machine(t, c.tree, c.output), true)), c.want)
		})
	}
}

func TestALoadedDriverOnUbuntuRunsNoCommand(t *testing.T) {
	h := probetest.Host(t, ubuntu.With(files{"/boot/vmlinuz": "-> vmlinuz-" + newer}))
	h.System = nil // a command would panic
	Look(t.Context(), h, true)
}

// entitlement returns a certificate and its key's file, as subscription-manager stores them.
func entitlement(t *testing.T, serial string, left time.Duration, data string) files {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	probetest.Must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(left)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	probetest.Must(t, err)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	if data != "" {
		var packed bytes.Buffer
		w := zlib.NewWriter(&packed)
		fmt.Fprint(w, data)
		w.Close()
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "ENTITLEMENT DATA", Bytes: packed.Bytes()})...)
	}
	return files{"/etc/pki/entitlement/" + serial + ".pem": string(text), "/etc/pki/entitlement/" + serial + "-key.pem": "a key"}
}

func TestJudgesARedHatEntitlement(t *testing.T) {
	rhel := oracleLinux.With(files{osrelease: el9, "/etc/os-release": `ID="rhel"`}, dnfCache("appstream", "kernel-devel-"+el9, libelf))
	granting := func(serial string, left time.Duration, labels ...string) files {
		return entitlement(t, serial, left, `{"products":[{"content":[{"label":"`+strings.Join(labels, `"},{"label":"`)+`"}]}]}`)
	}
	const baseOS, appStream = "rhel-9-for-x86_64-baseos-eus-rpms", "rhel-9-for-x86_64-appstream-rpms"
	good, expired := granting("1", time.Hour, baseOS, appStream), granting("2", -time.Hour, baseOS, appStream)
	onlyBase, damaged := granting("3", time.Hour, baseOS), files{"/etc/pki/entitlement/4.pem": "not PEM"}
	for name, c := range map[string]struct {
		tree files
		want result.Finding
	}{
		"both repositories are enough":     {good, installable},
		"certificates add up":              {onlyBase.With(granting("5", time.Hour, appStream)), installable},
		"one good certificate is enough":   {good.With(expired, damaged), installable},
		"content access may list nothing":  {entitlement(t, "1", time.Hour, `{"products":[{"id":"content_access","content":[]}]}`), installable},
		"content access may have no data":  {entitlement(t, "1", time.Hour, ""), installable},
		"a key alone is no entitlement":    {files{"/etc/pki/entitlement/1-key.pem": "a key"}, warning("EntitlementMissing", "")},
		"CoreOS needs one too":             {files{"/etc/os-release": "ID=rhcos"}, warning("EntitlementMissing", "")},
		"an expired one is named":          {expired, warning("EntitlementExpired", "")},
		"an expired one grants nothing":    {expired.With(onlyBase), warning("EntitlementLacksRepos", "lacks rhel-9-for-x86_64-appstream")},
		"another release's does not count": {granting("1", time.Hour, "rhel-8-for-x86_64-baseos-rpms", appStream), warning("EntitlementLacksRepos", "rhel-9-for-x86_64-baseos")},
		"a damaged one cannot tell":        {damaged, unknown("4.pem")},
		"oversized data is not unpacked":   {entitlement(t, "1", time.Hour, strings.Repeat(" ", maxEntitlementData)+"{}"), unknown("too large")},
		"installed headers need none":      {headersOf(el9), result.OK.Say("are installed")},
		"RHUI needs none":                  {files{"/etc/yum.repos.d/cloud.repo": "[rhel-9-baseos-rhui-rpms]"}, installable},
		"a rebuild of RHEL needs none":     {files{"/etc/os-release": "ID=rocky\nID_LIKE=rhel"}, installable},
	} {
		t.Run(name, func(t *testing.T) {
			probetest.Want(t, Judge(Look(t.Context(), machine(t, rhel.With(c.tree), nil), false)), c.want)
		})
	}
}
