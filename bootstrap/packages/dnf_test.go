package packages

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"okenode/bootstrap/repos"
	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/lab/cache"
	"okenode/test/lab/image"
	"okenode/test/lab/process"
	"okenode/test/standin/kubelet"
)

// These tests run the real dnf and rpm on a temporary root. The packages are empty stand-ins:
// a name, a version, and what they ask of others.
var standInRPMs = []string{
	"kubelet 1.33.4", "kubelet 1.34.2", "cri-o 1.34.0",
	"oci-oke-node-all-1.33.4 1; Requires: kubelet = 1.33.4, cri-o",
	"oci-oke-node-all-1.34.2 1; Requires: kubelet = 1.34.2",
	"oci-oke-node-all-1.34.20 1",
	"oci-oke-node-all 1.29.1", "oci-oke-node-all 1.30.1",
	"kernel-uek 5.4", "kernel-uek 5.15", "kmod-nvidia-latest-dkms 550", "kmod-nvidia-latest-dkms 570", "containerd.io 1.7", "runc 1.1",
	"kernel-headers 5.15", "nvidia-container-toolkit 1.18", "a-runtime-with-a-name-so-long-that-a-narrow-table-has-to-wrap-its-row 1; Obsoletes: runc",
	"oci-oke-node-all-1.35.0 1; Conflicts: containerd.io; Requires: kernel-uek >= 5.15, kmod-nvidia-latest-dkms >= 570, kernel-headers, nvidia-container-toolkit, " +
		"a-runtime-with-a-name-so-long-that-a-narrow-table-has-to-wrap-its-row",
}

var rpmRepository = sync.OnceValues(func() (string, error) {
	ctx := context.Background()
	if err := image.InstallOnHost(ctx, os.Stderr, "dnf", "rpm", "createrepo-c"); err != nil {
		return "", err
	}
	return cache.Entry(ctx, "rpms-"+cache.Key(standInRPMs...), func(dir string) error {
		for _, rpm := range standInRPMs {
			spec := filepath.Join(dir, "stand-in.spec")
			text := "Name: " + strings.ReplaceAll(strings.Replace(rpm, " ", "\nVersion: ", 1), "; ", "\n") +
				"\nRelease: 1\nBuildArch: noarch\nLicense: none\nSummary: stand-in\n%description\n%files\n"
			if err := errors.Join(os.WriteFile(spec, []byte(text), 0o644), process.Run(ctx, "rpmbuild", "-bb", "--define", "_topdir "+dir, "--dbpath", dir+"/db", spec)); err != nil {
				return err
			}
		}
		return process.Run(ctx, "createrepo_c", dir+"/RPMS/noarch")
	})
})

type oracleLinux struct {
	*fakehost.Host
	t    *testing.T
	node Node
	// rpms is the repository's directory. server has it under /p/S3CRET/oke, and is a proxy to itself.
	rpms    string
	server  *httptest.Server
	down    atomic.Bool
	proxied atomic.Int32
}

func newOracleLinux(t *testing.T, version string) *oracleLinux {
	t.Parallel()
	dir, err := rpmRepository()
	if err != nil {
		t.Fatal(err)
	}
	m := &oracleLinux{t: t, rpms: dir + "/RPMS/noarch", Host: fakehost.New(t, map[string]string{
		"/etc/os-release": "ID=ol\nVERSION_ID=8.10\n", "/etc/yum.repos.d/": "",
		repos.DNFConfig: "[main]\ngpgcheck=1\nclean_requirements_on_remove=True\nbest=True\nskip_if_unavailable=False\nplugins=0\nretries=1\n",
	})}
	m.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") == "Basic "+base64.StdEncoding.EncodeToString([]byte("me:S3CRET")) {
			m.proxied.Add(1)
		} else if r.URL.IsAbs() {
			w.Header().Set("Proxy-Authenticate", `Basic realm="stand-in"`)
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if m.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		http.StripPrefix("/p/S3CRET/oke", http.FileServer(http.Dir(m.rpms))).ServeHTTP(w, r)
	}))
	t.Cleanup(m.server.Close)
	m.WriteLink(m.Root, m.Root) // dnf puts some of its logs under the root twice
	m.On("dnf ", m.real)
	m.On("rpm ", m.real)
	m.node = Node{
		Settings: Settings{LockTimeout: time.Hour}, Repos: repos.Settings{Mirrors: []string{m.server.URL + "/p/S3CRET/oke"}, AllowUnsignedHTTP: true},
		Version: version, Kubelet: cluster.Kubelet{Host: m.Host.Host},
	}
	return m
}

// real runs dnf or rpm on the temporary root, as root of a user namespace where we are not root ourselves.
func (m *oracleLinux) real(argv []string) (string, error) {
	job := slices.Contains(argv, "--assumeyes")
	rooted := []string{"rpm", "--root", m.Root}
	if argv[0] == "dnf" {
		rooted = []string{"dnf", "--installroot", m.Root, "--releasever", "8"}
	}
	for _, arg := range argv[1:] {
		rooted = append(rooted, strings.Replace(arg, "=/", "="+m.Root+"/", 1)) // dnf takes a path in an option as it is
	}
	if os.Geteuid() != 0 {
		rooted = append([]string{"unshare", "--map-root-user"}, rooted...)
	}
	var stdout, stderr bytes.Buffer
	cmd := process.Command(m.t.Context(), rooted[0], rooted[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "HOME=/root"}
	if job {
		for _, variable := range m.Jobs[len(m.Jobs)-1].Env {
			cmd.Env = append(cmd.Env, strings.Replace(variable, "=/", "="+m.Root+"/", 1))
		}
	}
	if cmd.Stdout, cmd.Stderr = &stdout, &stderr; job {
		cmd.Stdout = &stderr
	}
	err := cmd.Run()
	m.t.Logf("%s\n%s%s", strings.Join(argv, " "), &stdout, &stderr)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = &host.ExitError{Program: argv[0], Status: exit.String(), Output: stderr.String()}
	}
	if job {
		return stderr.String(), err
	}
	return stdout.String(), err
}

func (m *oracleLinux) preinstall(rpms ...string) {
	argv := []string{"rpm", "--install"}
	for _, rpm := range rpms {
		argv = append(argv, m.rpms+"/"+rpm+"-1.noarch.rpm")
	}
	if _, err := m.real(argv); err != nil {
		m.t.Fatal(err)
	}
}

func (m *oracleLinux) has(want ...string) {
	m.t.Helper()
	out, err := m.real([]string{"rpm", "--query", "--all", "--queryformat", distro.NodeFormat})
	if got := slices.Sorted(slices.Values(strings.Fields(out))); err != nil || !slices.Equal(got, want) {
		m.t.Errorf("rpm has %q, want %q: %v", got, want, err)
	}
}

// download takes the repos and download steps through a pass.
func (m *oracleLinux) download() result.Result {
	m.t.Helper()
	expect(m.t, m.PassOne(repos.Step{Settings: m.node.Repos, Version: m.node.Version, Kubelet: m.node.Kubelet}), "ok", "dnf has")
	return m.PassOne(&Download{Node: m.node})
}

func (m *oracleLinux) install() result.Result { return m.PassOne(&Install{Node: m.node}) }

func TestDNFInstallsPastARetiredAndADeadRepository(t *testing.T) {
	m := newOracleLinux(t, "1.34.2")
	const file = "/etc/yum.repos.d/mixed.repo"
	vendor := "[vendor]\ngpgcheck=0\nbaseurl=" + m.server.URL + "/vendor/$releasever/$basearch\n"
	m.WriteFile(file, "\uFEFF[oke-node]\r\nenabled=0\r\nbaseurl="+m.server.URL+"/hpc_limited_availability\r\n"+vendor+"[oke-node]\nenabled=1\n")
	m.node.Repos.Mirrors = append([]string{m.server.URL + "/dead"}, m.node.Repos.Mirrors...)
	res := m.download()
	expect(t, res, "warning UnrelatedSourceFailed", "vendor: Status code: 404")
	if enabled, _ := m.real([]string{"dnf", "repolist"}); strings.Contains(enabled, "oke-node") || !strings.Contains(enabled, "vendor") {
		t.Errorf("dnf has %s", enabled)
	}

	wantNoLeak(t, m.Host)

	m.down.Store(true)
	m.Volatile = []string{dnfCache, m.Root, "/var/lib/dnf", "/root"} // dnf and rpm touch their own databases even to read them
	expect(t, m.PlanOne(&Download{Node: m.node}), "ok", "is downloaded")
	expect(t, m.install(), "ok", name+" is installed")
	m.has("kubelet-1.34.2", name+"-1")
	if m.Exists(dnfCache) {
		t.Error("the download is kept")
	}
}

func TestDNFNoticesALostDownloadAndWaitsForOurRepository(t *testing.T) {
	m := newOracleLinux(t, "1.34.2")
	expect(t, m.download(), "ok", "is downloaded")
	for _, dir := range m.Glob(dnfCache + "/" + repos.RepoID + "-????????????????") {
		m.Remove(dir + "/packages/kubelet-1.34.2-1.noarch.rpm")
	}
	m.down.Store(true)
	expect(t, m.download(), "waiting RepositoryUnreachable", "503")
	expect(t, m.install(), "failed ChangeFailed", "the download step has not fetched")
}

func TestDNFNamesTheVersionsOnOffer(t *testing.T) {
	m := newOracleLinux(t, "1.34.1")
	expect(t, m.download(), "blocked PackageNotFound", "it has [1.29.1 1.30.1 1.33.4 1.34.2 1.34.20 1.35.0]")
}

func TestDNFNeverMovesTheDriverOrTheKernel(t *testing.T) {
	m := newOracleLinux(t, "1.35.0")
	m.preinstall("kernel-uek-5.4", "kmod-nvidia-latest-dkms-550", "containerd.io-1.7", "runc-1.1")
	for _, res := range []result.Result{m.download(), m.install()} {
		_, refused, _ := strings.Cut(res.Message, " would ")
		expect(t, res, "blocked WouldMoveOtherPackages", "")
		if got := slices.Sorted(strings.SplitSeq(refused, ", ")); !slices.Equal(got, []string{"change kernel-uek", "change kmod-nvidia-latest-dkms", "remove containerd.io", "remove runc"}) {
			t.Errorf("refused %q", got)
		}
	}
	m.has("containerd.io-1.7", "kernel-uek-5.4", "kmod-nvidia-latest-dkms-550", "runc-1.1")
}

func TestDNFChangesANodesVersionOnlyWhenAsked(t *testing.T) {
	for to, c := range map[string]struct{ before, after []string }{
		"1.34.2": {[]string{"cri-o-1.34.0", "kubelet-1.33.4", "oci-oke-node-all-1.33.4-1"}, []string{"cri-o-1.34.0", "kubelet-1.34.2", name + "-1"}},
		"1.33.4": {[]string{"kubelet-1.34.2", name + "-1"}, []string{"cri-o-1.34.0", "kubelet-1.33.4", "oci-oke-node-all-1.33.4-1"}},
		"1.30.1": {[]string{"oci-oke-node-all-1.29.1"}, []string{"oci-oke-node-all-1.30.1"}},
	} {
		t.Run(to, func(t *testing.T) {
			m := newOracleLinux(t, to)
			m.preinstall(c.before...)
			kubelet.Join(t, m.Host)
			expect(t, m.install(), "warning VersionDiffers", to)
			if err := upgrade.RequestFile.Save(&step.Machine{Host: m.Host.Host}, upgrade.Request{Versioned: host.V1, To: to}); err != nil {
				t.Fatal(err)
			}
			expect(t, m.download(), "ok", "is downloaded")
			expect(t, m.install(), "ok", "is installed")
			m.has(c.after...)
		})
	}
}

func TestDNFsLockIsWaitedForAndItsProxyIsPrivate(t *testing.T) {
	m := newOracleLinux(t, "1.34.2")
	m.node.Proxy = step.Proxy{URL: strings.Replace(m.server.URL, "//", "//me:S3CRET@", 1)}
	if expect(t, m.download(), "ok", "is downloaded"); m.proxied.Load() == 0 || strings.Contains(fmt.Sprint(m.Jobs), "S3CRET") {
		t.Errorf("%d requests came by the proxy, from %v", m.proxied.Load(), m.Jobs)
	}

	wantNoLeak(t, m.Host)

	const lock = "/var/lib/dnf/rpmdb_lock.pid"
	m.WriteFile(lock, fmt.Sprint(os.Getpid()))
	m.WriteFile(fmt.Sprintf("/proc/%d/comm", os.Getpid()), "dnf-automatic\n")
	expect(t, m.install(), "waiting PackageLockHeld", fmt.Sprintf("dnf-automatic (pid %d) holds RPMDB", os.Getpid()))
	if !m.Exists(lock) {
		t.Error("the lock is gone")
	}
}

// removeDigests renames the digests in an rpm's signature header, after which rpm finds none.
func removeDigests(t *testing.T, name string) {
	const (
		leadSize, headerSize, entrySize = 96, 16, 16
		sha1Tag, sha256Tag, md5Tag      = 269, 273, 1004
		unusedTag                       = 900
	)
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	for i := range binary.BigEndian.Uint32(data[leadSize+8:]) {
		entry := data[leadSize+headerSize+i*entrySize:]
		if slices.Contains([]uint32{sha1Tag, sha256Tag, md5Tag}, binary.BigEndian.Uint32(entry)) {
			binary.BigEndian.PutUint32(entry, unusedTag+i)
		}
	}
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestDNFAcceptsAPackageWithoutADigestForOneJobAlone(t *testing.T) {
	m := newOracleLinux(t, "1.34.20")
	const file = "/oci-oke-node-all-1.34.20-1-1.noarch.rpm"
	dir := t.TempDir()
	if err := process.Run(t.Context(), "cp", m.rpms+file, dir); err != nil {
		t.Fatal(err)
	}
	removeDigests(t, dir+file)
	if err := process.Run(t.Context(), "createrepo_c", dir); err != nil {
		t.Fatal(err)
	}
	m.rpms = dir
	expect(t, m.download(), "ok", "is downloaded")

	signed := m.node
	signed.Repos.SignedBy = "/etc/pki/oke.asc"
	expect(t, m.PassOne(&Install{Node: signed}), "failed ChangeFailed", "no digest")

	expect(t, m.install(), "ok", "is installed")
	m.has("oci-oke-node-all-1.34.20-1")
	if m.Exists("/etc/rpm") || m.Exists("/root/.rpmmacros") {
		t.Error("rpm's rule has changed for the whole machine")
	}
}
