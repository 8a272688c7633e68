package cloudinit_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"okenode/agent/config"
	"okenode/bootstrap/repos"
	cloudinit "okenode/cloud-init"
)

const (
	scriptPath = "/etc/okenode/install.sh"
	publicKey  = "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nabc\n-----END PGP PUBLIC KEY BLOCK-----"
)

var sum = strings.Repeat("ab", 32)

func fromURL() cloudinit.Options {
	return cloudinit.Options{Config: "cluster: {}\n", URL: "https://example.com/okenode.deb", SHA256: sum, Reserve: 400}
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

// render returns the user data's files by path, and its commands.
func render(t *testing.T, o cloudinit.Options) (map[string]string, [][]string) {
	t.Helper()
	data := must(cloudinit.Render(o))(t)
	var doc struct {
		Files  []struct{ Path, Permissions, Content string } `yaml:"write_files"`
		Runcmd [][]string
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&doc); err != nil || !bytes.HasPrefix(data, []byte("#cloud-config\n")) {
		t.Fatalf("%v in\n%s", err, data)
	}
	files := map[string]string{}
	for _, f := range doc.Files {
		files[f.Path] = f.Content
		if strings.HasPrefix(f.Path, "/etc/okenode/") && !strings.HasSuffix(f.Permissions, "00") {
			t.Errorf("%s may hold a password, and has the mode %q", f.Path, f.Permissions)
		}
	}
	return files, doc.Runcmd
}

func TestNothingHoldsUpTheBoot(t *testing.T) {
	files, commands := render(t, fromURL())
	for _, command := range commands {
		if command[0] != "systemctl" {
			t.Errorf("cloud-init would wait for %q", command)
		}
		files["runcmd"] += strings.Join(command, " ") + "\n"
	}
	for _, name := range []string{"systemd/okenode.service", "packaging/scripts/postinstall", "packaging/scripts/preremove"} {
		files[name] = string(must(os.ReadFile("../" + name))(t))
	}
	start := regexp.MustCompile(`(?m)^[^#\n]*systemctl .*(start|--now).*`)
	// A oneshot would hold up multi-user.target until it ends.
	waits := regexp.MustCompile(`(?m)^(After=.*(cloud-final|cloud-init\.target|multi-user\.target)|Before=.*(kubelet|crio|oke\.)|Type=oneshot).*`)
	for name, text := range files {
		for _, line := range start.FindAllString(text, -1) {
			if !strings.Contains(line, "--no-block") {
				t.Errorf("%s blocks on %q", name, line)
			}
		}
		if line := waits.FindString(text); line != "" {
			t.Errorf("%s has %q", name, line)
		}
	}
	for _, name := range []string{"runcmd", scriptPath, "packaging/scripts/postinstall"} {
		if !start.MatchString(files[name]) {
			t.Errorf("%s starts nothing", name)
		}
	}
}

func TestEmbeddedConfigLoadsToTheSameValues(t *testing.T) {
	load := func(text string) *config.Config {
		file := filepath.Join(t.TempDir(), "config.yaml")
		sources := config.Sources{File: must(file, os.WriteFile(file, []byte(text), 0o600))(t)}
		return must(config.Resolve(t.Context(), sources, config.AsWritten))(t)
	}
	given := load(`cluster: {endpoint: "[fd00::10]:7443", kubernetesVersion: v1.34.2, ca: ` + must(filepath.Abs("../agent/config/testdata/ca.pem"))(t) + `}
node: {labels: {a: 010, b: "yes"}, taints: ["gpu:NoSchedule"]}
hooks: {afterJoin: [{command: [sh, -c, "echo '{{.}}' # é\n\n\truncmd:\r\n"], timeout: 90s}, {command: [sh, -c, "a\n\n---\nb\n"]}]}
repos: {mirrors: []}
gpu: {expected: 0}`)
	o := fromURL()
	o.Config, o.ExposeSecrets = must(given.YAML())(t), true
	files, _ := render(t, o)
	if got := load(files[config.DefaultPath]); !reflect.DeepEqual(got.Settings, given.Settings) || !reflect.DeepEqual(got.Checks, given.Checks) {
		t.Errorf("got\n%s\nwant\n%s", files[config.DefaultPath], o.Config)
	}
	if size := len(must(cloudinit.Render(o))(t)); size > 5000 {
		t.Errorf("the user data is %d bytes, want a few KB", size)
	}
}

func TestSizeLimitCountsBase64AndOtherKeys(t *testing.T) {
	o := fromURL()
	o.Config += strings.Repeat("#", 23900-len(must(cloudinit.Render(o))(t))-len("\n      ")) + "\n"
	_, err := cloudinit.Render(o)
	for _, want := range []string{"23900 bytes", "31868 in base64", "400 reserved", "32000", "--gzip"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	o.Reserve = 32000 - 31868
	plain := must(cloudinit.Render(o))(t)
	o.Reserve, o.Gzip = 400, true
	packed := must(cloudinit.Render(o))(t)
	if !bytes.Equal(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed)))(t)))(t), plain) {
		t.Error("gzip changed the user data")
	}
	o.Reserve = 32001 - base64.StdEncoding.EncodedLen(len(packed))
	if _, err := cloudinit.Render(o); !strings.Contains(fmt.Sprint(err), "shorten the config") {
		t.Errorf("one byte over with gzip: got %v", err)
	}
}

func TestInstallScriptIsValidShell(t *testing.T) {
	for want, o := range map[string]cloudinit.Options{
		"dpkg --install":  fromURL(),
		"rpm --upgrade":   {URL: "https://example.com/a.rpm?x=1", ExposeSecrets: true, SHA256: strings.ToUpper(sum) + "  a.rpm\n"},
		"https_proxy=":    {URL: "file:///a.deb", SHA256: sum, Proxy: "http://me:a'(b@proxy:3128", NoProxy: "*.a,b"},
		"okenode.asc] ht": {Repository: "https://example.com/apt", Key: publicKey},
		"[trusted=yes] https://example.com/'( jammy main": {Repository: "https://example.com/'( jammy main", Unsigned: true},
	} {
		files, _ := render(t, o)
		cmd := exec.CommandContext(t.Context(), "sh", "-n")
		cmd.Stdin = strings.NewReader(files[scriptPath])
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(strings.ReplaceAll(files[scriptPath], `'\''`, "'"), want) {
			t.Errorf("%v: %s; want %q in\n%s", err, out, want, files[scriptPath])
		}
	}
}

// runScript runs the install script up to its first install, with its paths under a temporary root. Only the
// programs that are named can run, and each call of one is logged. It returns the root and that log.
func runScript(t *testing.T, o cloudinit.Options, programs ...string) (root, calls string) {
	root = t.TempDir()
	for _, dir := range []string{"/etc/apt/sources.list.d", "/run"} {
		must(dir, os.MkdirAll(root+dir, 0o755))(t)
	}
	files, _ := render(t, o)
	script := "umask 022\ndpkg() { exit 0; }\nchown() { echo chown \"$@\" >&3; }\n"
	for _, name := range programs {
		script += fmt.Sprintf("%[1]s() { echo %[1]s \"$@\" >&3; %[2]s \"$@\"; }\n", name, must(exec.LookPath(name))(t))
	}
	script += strings.NewReplacer("/etc/", root+"/etc/", "/run/", root+"/run/").Replace(files[scriptPath])
	cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", "exec 3>&1\n"+script)
	cmd.Env = []string{"PATH=" + t.TempDir()}
	return root, string(must(cmd.CombinedOutput())(t))
}

func TestThePackagesURLReachesCurlWholeAndOnNoCommandLine(t *testing.T) {
	const content = "stand-in"
	asked := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- must(url.PathUnescape(r.RequestURI))(t)
		_, _ = io.WriteString(w, content)
	}))
	defer server.Close()
	for _, path := range []string{"/p/S3CRET/a.deb?a=1&b=2;c", "/$(id)/`id`/$HOME/a.deb", `/it's/"a"/\/*/{{.}}/[1-2]/a.deb`} {
		o := fromURL()
		o.URL, o.SHA256, o.ExposeSecrets = server.URL+path, fmt.Sprintf("%x", sha256.Sum256([]byte(content))), true
		_, calls := runScript(t, o, "curl", "sha256sum")
		if got := <-asked; got != path || strings.Contains(calls, server.URL) {
			t.Errorf("curl asked for %q, want %q; the calls were\n%s", got, path, calls)
		}
	}
}

func TestARepositorysSecretIsInNoReadableFile(t *testing.T) {
	for _, address := range []string{"https://ci:S3CRET@a.invalid/apt", "https://a.invalid/p/S3CRET/n/apt"} {
		root, calls := runScript(t, cloudinit.Options{Repository: address + " jammy main", Unsigned: true, ExposeSecrets: true})
		list := root + repos.InstallMirrorList
		source := string(must(os.ReadFile(root + repos.InstallSourcePath))(t))
		if source != "deb [trusted=yes] mirror+file:"+list+" jammy main\n" || calls != "chown _apt "+list+"\n" {
			t.Errorf("the source is %q, after\n%s", source, calls)
		}
		if mode := must(os.Stat(list))(t).Mode(); mode != 0o600 || string(must(os.ReadFile(list))(t)) != address+"\n" {
			t.Errorf("the list is wrong, or has the mode %v", mode)
		}
	}
}

func TestSecretsAreRefusedByTheirKeysAndNeverShown(t *testing.T) {
	for config, key := range map[string]string{
		"proxy: {url: 'http://svc:S3CRET@proxy.invalid:3128'}":                           "proxy.url",
		"repos: {mirrors: ['https://a.invalid', 'https://ci:S3CRET@a.invalid']}":         "repos.mirrors[1]",
		"repos: {mirrors: ['https://a.invalid/p/S3CRET/n/a']}":                           "repos.mirrors[0]",
		"repos: {mirrors: ['https://a.invalid/x7S3CRETq9LmZ2kd/a']}":                     "repos.mirrors[0]",
		"bootstrap: {kubeletExtraArgs: --max-pods=60 --token=S3CRET}":                    "bootstrap.kubeletExtraArgs",
		"bootstrap: {crioExtraArgs: --default-env=HTTPS_PROXY=http://a:S3CRET@b}":        "bootstrap.crioExtraArgs",
		"hooks: {beforeJoin: [{command: [/bin/a]}, {command: [podman, -p, S3CRET]}]}":    "hooks.beforeJoin[1].command",
		"hooks: {afterJoin: [{command: [mysql, -pS3CRET]}]}":                             "hooks.afterJoin[0].command",
		"health: {site: [{name: a, command: [/usr/local/bin/check, --api-key=S3CRET]}]}": "health.site[0].command",
	} {
		o := fromURL()
		o.Config = config
		_, err := cloudinit.Render(o)
		message := fmt.Sprint(err)
		if !strings.Contains(message, "\n  "+key+": ") || !strings.Contains(message, "--expose-secrets") || strings.Contains(message, "S3CRET") {
			t.Errorf("%s: got %v, want %s", config, err, key)
		}
		o.ExposeSecrets = true
		must(cloudinit.Render(o))(t)
	}
}

func TestAConfigWithoutSecretsNeedsNoConsent(t *testing.T) {
	o := fromURL()
	o.Config = `proxy: {url: "http://proxy.invalid:3128"}
repos: {mirrors: ["https://mirror.invalid/ubuntu-{codename}/kubernetes-{minor}"]}
bootstrap: {kubeletExtraArgs: --max-pods=60 --tls-private-key-file=/etc/a.key --anonymous-auth=false}
hooks: {beforeJoin: [{command: [/bin/mount, -a]}, {command: [sleep, 30]}, {command: [mountpoint, --quiet, /mnt/share1]}]}`
	must(cloudinit.Render(o))(t)
}

func TestBadOptionsNameTheirFlags(t *testing.T) {
	for _, c := range []struct {
		options cloudinit.Options
		want    string
	}{
		{cloudinit.Options{}, "either --package-url"},
		{cloudinit.Options{URL: "https://a/a.deb", Repository: "https://a"}, "either --package-url"},
		{cloudinit.Options{URL: "https://a/a.deb"}, "--package-sha256:"},
		{cloudinit.Options{URL: "https://a/a.deb", SHA256: `"$(x)`}, "--package-sha256:"},
		{cloudinit.Options{URL: "https://a/a.deb", SHA256: sum + "  a.rpm"}, `--package-sha256: is that of "a.rpm"`},
		{cloudinit.Options{URL: "https://a/a_arm64.deb", SHA256: sum + " *dist/a_amd64.deb"}, `is that of "a_amd64.deb"`},
		{cloudinit.Options{URL: "https://a/c.deb", SHA256: sum + "  a.deb\n" + sum + "  b.deb"}, `none is for "c.deb"`},
		{cloudinit.Options{URL: "https://a/a.zip", SHA256: sum}, "--package-url:"},
		{cloudinit.Options{URL: "--config=a.deb", SHA256: sum}, "--package-url:"},
		{cloudinit.Options{URL: "https://a/a.deb#\nruncmd: [x]", SHA256: sum}, "--package-url: has an invisible"},
		{cloudinit.Options{URL: "https://a/\u2028a.deb", SHA256: sum}, "--package-url: has an invisible"},
		{cloudinit.Options{Repository: "https://a/\xff", Unsigned: true}, "--repository: has an invisible"},
		{cloudinit.Options{Repository: "example.com", Unsigned: true}, "--repository:"},
		{cloudinit.Options{Repository: "https://a"}, "--repository-unsigned"},
		{cloudinit.Options{Repository: "http://a", Unsigned: true}, "repos.allowUnsignedHTTP: true"},
		{cloudinit.Options{Repository: "https://me:pw@a", Key: publicKey}, "--repository: has a password"},
		{cloudinit.Options{URL: "https://a/p/token/a.deb", SHA256: sum}, "--package-url: has a password"},
		{cloudinit.Options{Repository: "https://a", Key: strings.ReplaceAll(publicKey, "PUBLIC", "PRIVATE")}, "give a public key"},
	} {
		if _, err := cloudinit.Render(c.options); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v, want %q", c.options, err, c.want)
		}
	}
}
