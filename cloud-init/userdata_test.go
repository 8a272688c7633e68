package cloudinit_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"okenode/agent/config"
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
		c := must(config.Load(must(file, os.WriteFile(file, []byte(text), 0o600))(t), false))(t)
		c.Normalise()
		return must(c, c.Err())(t)
	}
	given := load(`cluster: {endpoint: "[fd00::10]:7443", kubernetesVersion: v1.34.2, ca: ` + must(filepath.Abs("../agent/config/testdata/ca.pem"))(t) + `}
node: {labels: {a: 010, b: "yes"}, taints: ["gpu:NoSchedule"]}
hooks: {afterJoin: [{command: [sh, -c, "echo '{{.}}' # é\n\n\truncmd:\r\n"], timeout: 90s}, {command: [sh, -c, "a\n\n---\nb\n"]}]}
repos: {mirrors: []}
gpu: {expected: 0}`)
	o := fromURL()
	o.Config = must(given.YAML())(t)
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
		"rpm --upgrade":   {URL: "https://example.com/a.rpm?x=1", SHA256: strings.ToUpper(sum) + "  a.rpm\n"},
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

func TestURLReachesCurlAsOneArgument(t *testing.T) {
	for _, url := range []string{
		"https://example.com/a.deb?a=1&b=2;c",
		"https://example.com/$(echo x)/`echo y`/$HOME/a.deb",
		`https://example.com/it's "a" \ * {{.}}/a.deb`,
	} {
		o := fromURL()
		o.URL = url
		files, _ := render(t, o)
		// This stand-in for curl ends the script, and with no PATH nothing else can run.
		cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", `curl() { printf '%s\0' "$@"; exit 0; }`+"\n"+files[scriptPath])
		cmd.Env = []string{"PATH=" + t.TempDir()}
		if args := strings.Split(string(must(cmd.Output())(t)), "\x00"); !slices.Contains(args, url) {
			t.Errorf("curl got %q, want %q", args, url)
		}
	}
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
		{cloudinit.Options{URL: "https://a/a.zip", SHA256: sum}, "--package-url:"},
		{cloudinit.Options{URL: "--config=a.deb", SHA256: sum}, "--package-url:"},
		{cloudinit.Options{URL: "https://a/a.deb#\nruncmd: [x]", SHA256: sum}, "--package-url: has an invisible"},
		{cloudinit.Options{URL: "https://a/\u2028a.deb", SHA256: sum}, "--package-url: has an invisible"},
		{cloudinit.Options{Repository: "https://a/\xff", Unsigned: true}, "--repository: has an invisible"},
		{cloudinit.Options{Repository: "example.com", Unsigned: true}, "--repository:"},
		{cloudinit.Options{Repository: "https://a"}, "--repository-unsigned"},
		{cloudinit.Options{Repository: "https://a", Key: strings.ReplaceAll(publicKey, "PUBLIC", "PRIVATE")}, "give a public key"},
	} {
		if _, err := cloudinit.Render(c.options); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v, want %q", c.options, err, c.want)
		}
	}
}
