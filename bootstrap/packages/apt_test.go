package packages

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"okenode/bootstrap/repos"
	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/lab/process"
)

// These tests run the real apt on a temporary root, against a stand-in repository on loopback.

const (
	repositoryPath = "/x7S3CRETq9LmZ2kd/oke"
	dependency     = "oci-oke-node-client"
)

// unknownSignature is an OpenPGP signature by a key that was thrown away.
const unknownSignature = `-----BEGIN PGP SIGNATURE-----

iHUEARYIAB0WIQS5RbDfELnJnES9DZLwT3iGW1V4yAUCazX3YwAKCRDwT3iGW1V4
yBkhAP4s1Xzf4zqXyLM9BWGAcBisarG0dZBOFn/6LLnzhHRPMAEA8EsAEZqA1tVy
13IJ+VIxn2i0Yy3RorjqizpBv1OAnw0=
=wfWs
-----END PGP SIGNATURE-----
`

// standInRepository has the node package and one more, wants a password, and is signed with a key that nobody has.
func standInRepository(t *testing.T) *httptest.Server {
	const deb = "stand-in"
	index := fmt.Sprintf("Package: %s\nVersion: 1\nArchitecture: all\nFilename: node.deb\nSize: %d\nSHA256: %x\n",
		name, len(deb), sha256.Sum256([]byte(deb)))
	index += "\n" + strings.Replace(index, name, dependency, 1)
	release := fmt.Sprintf("Suite: stable\nComponents: main\nArchitectures: all\nDate: %s\nSHA256:\n %x %d main/binary-all/Packages\n",
		time.Now().Add(-time.Hour).UTC().Format(time.RFC1123), sha256.Sum256([]byte(index)), len(index))
	files := map[string]string{
		"/node.deb":                              deb,
		"/dists/stable/main/binary-all/Packages": index,
		"/dists/stable/InRelease":                "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + release + unknownSignature,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, found := files[strings.TrimPrefix(r.URL.Path, repositoryPath)]
		if _, password, _ := r.BasicAuth(); password != "S3CRET@1" {
			w.WriteHeader(http.StatusUnauthorized)
		} else if !found {
			w.WriteHeader(http.StatusNotFound)
		} else {
			_, _ = io.WriteString(w, content)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

// realApt answers apt-get with the real one, which reads and writes only under the machine's root.
func realApt(t *testing.T, h *fakehost.Host) {
	for _, dir := range []string{"/etc/apt/apt.conf.d/", "/var/lib/apt/lists/partial/", "/var/cache/apt/"} {
		h.WriteFile(dir, "")
	}
	h.WriteFile(statusPath, "")
	scratch := t.TempDir()
	config := fmt.Sprintf("Dir %q; Dir::State::status %q; Dir::Etc::SourceParts %q; Acquire::Retries::Delay false;\n",
		h.Root, h.Path(statusPath), scratch)
	h.WriteFile("/apt.conf", config)
	h.On("apt-get ", func(argv []string) (string, error) {
		// apt takes a mirror list's path as it is, so it gets a copy of the source that spells out the root.
		source := strings.ReplaceAll(h.Text(repos.SourcePath), repos.MirrorListScheme, repos.MirrorListScheme+h.Root)
		if err := os.WriteFile(filepath.Join(scratch, "okenode.sources"), []byte(source+"\n"), 0o600); err != nil {
			return "", err
		}
		var args []string
		for _, arg := range argv[1:] {
			args = append(args, strings.Replace(arg, "=/", "="+h.Root+"/", 1))
		}
		cmd := process.Command(t.Context(), argv[0], args...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "APT_CONFIG=" + h.Path("/apt.conf")}
		raw, err := cmd.CombinedOutput()
		out := strings.ReplaceAll(string(raw), h.Root, "")
		t.Logf("%s\n%s", strings.Join(argv, " "), out)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			err = &host.ExitError{Program: argv[0], Status: exit.String(), Output: out}
		}
		return out, err
	})
}

func downloadWithRealApt(t *testing.T, settings repos.Settings) (*fakehost.Host, result.Result) {
	h, node := machine(t)
	realApt(t, h)
	node.Repos = settings
	expect(t, h.PassOne(repos.Step{Settings: settings, Version: node.Version, Kubelet: node.Kubelet}), "ok", "apt has")
	return h, h.PassOne(&Download{Node: node})
}

func withPassword(server *httptest.Server) string {
	return strings.Replace(server.URL, "//", "//me:S3CRET%401@", 1) + repositoryPath
}

// wantNoLeak fails for each file that other users can reach, and whose name or content shows the secret.
func wantNoLeak(t *testing.T, h *fakehost.Host) {
	t.Helper()
	tree := h.Tree()
	for path, file := range tree {
		private := strings.HasPrefix(file, "-rw------- ")
		for dir := filepath.Dir(path); dir != "/" && dir != "."; dir = filepath.Dir(dir) {
			private = private || strings.HasPrefix(tree[dir], "drwx------")
		}
		if strings.Contains(path, "S3CRET") || (!private && strings.Contains(file, "S3CRET")) {
			t.Errorf("every user can read the secret in %s", path)
		}
	}
	if jobs := fmt.Sprint(h.Calls, h.Jobs); strings.Contains(jobs, "S3CRET") {
		t.Errorf("a command line or a unit shows the secret: %s", jobs)
	}
}

func TestAptDownloadsFromAPrivateMirrorWithAnUnknownKeyAndLeaksNothing(t *testing.T) {
	mirror := withPassword(standInRepository(t))
	h, res := downloadWithRealApt(t, repos.Settings{Mirrors: []string{mirror}, AllowUnsignedHTTP: true})
	expect(t, res, "ok", "is downloaded")
	if len(h.Glob(archiveDir+"/*.deb")) != 1 {
		t.Error("the package is not there")
	}
	wantNoLeak(t, h)
}

func TestAptUnpacksAgainWhatAPowerCutHasLeftHalfInstalled(t *testing.T) {
	settings := repos.Settings{Mirrors: []string{withPassword(standInRepository(t))}, AllowUnsignedHTTP: true}
	for _, cutShort := range []string{dependency, name} {
		h, _ := downloadWithRealApt(t, settings)
		h.WriteFile(statusPath, "Package: "+cutShort+"\nStatus: install reinstreq half-installed\nArchitecture: all\nVersion: 1\n\n")
		_, node := machine(t)
		status, _ := distro.Packages(h.Host)
		changes, err := apt{&node}.simulate(t.Context(), h.Host, status)
		if err != nil || !slices.Contains(changes, packageChange{name: cutShort}) {
			t.Errorf("%s is not unpacked: %+v, %v", cutShort, changes, err)
		}
	}
}

func TestAptRefusesAnUnknownKeyWhereAKeyIsConfigured(t *testing.T) {
	keyring := filepath.Join(t.TempDir(), "empty.gpg")
	if err := os.WriteFile(keyring, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	_, res := downloadWithRealApt(t, repos.Settings{Mirrors: []string{withPassword(standInRepository(t))}, SignedBy: keyring})
	expect(t, res, "waiting RepositoryUnreachable", "InRelease")
}

func TestADeadPrivateMirrorIsOursAndNotAnUnrelatedSource(t *testing.T) {
	dead := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "stand-in", http.StatusServiceUnavailable)
	}))
	defer dead.Close()
	mirrors := []string{withPassword(dead), withPassword(standInRepository(t))}
	_, res := downloadWithRealApt(t, repos.Settings{Mirrors: mirrors, AllowUnsignedHTTP: true})
	expect(t, res, "ok", "is downloaded")
	_, res = downloadWithRealApt(t, repos.Settings{Mirrors: mirrors[:1], AllowUnsignedHTTP: true})
	expect(t, res, "waiting RepositoryUnreachable", "503")
}
