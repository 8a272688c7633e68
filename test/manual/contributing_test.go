package manual

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	newFile = regexp.MustCompile("(?s)[Pp]ut this in `([^`]+)`:\n\n```go\n(.*?)```")
	newLine = regexp.MustCompile("(?s)Add this to `([^`]+)`, after `([^`]+)`:\n\n```go\n([^\n]*)\n```")
)

// holdTest shows the page's hold at work, since only a daemon with a Node would run it.
const holdTest = `package holds

import (
	"testing"

	"okenode/agent/lifecycle"
	"okenode/test/fakehost"
)

func TestTheExampleHoldCordonsUntilItEnds(t *testing.T) {
	h := fakehost.New(t, map[string]string{"/run/firmware-update.lock": ""})
	decide := func(n lifecycle.Node) lifecycle.Decision {
		facts := Facts{Host: h.Host}
		return lifecycle.Decide(lifecycle.Always, n, LiveMachine(facts, FromSources(facts)))
	}
	held := decide(lifecycle.Node{})
	h.Remove("/run/firmware-update.lock")
	after := decide(lifecycle.Node{Cordon: held.Cordon, Record: held.Record, Pods: lifecycle.Pods{Known: true}})
	if !held.On || after.On {
		t.Errorf("with the hold %+v, and after it %+v", held, after)
	}
}
`

// overlayOfExamples has the go command see the tree as a reader of the contributor page would leave it.
func overlayOfExamples(t *testing.T) string {
	page := string(must(os.ReadFile(root + "docs/contributing.md")))
	files := map[string]string{"agent/holds/example_test.go": holdTest}
	for _, match := range newFile.FindAllStringSubmatch(page, -1) {
		files[match[1]] = match[2]
	}
	for _, match := range newLine.FindAllStringSubmatch(page, -1) {
		name, after, line := match[1], match[2], match[3]
		files[name] = strings.Replace(string(must(os.ReadFile(root+name))), after, after+"\n"+line, 1)
	}
	if len(files) != 7 {
		t.Fatalf("the page should add three files and change three; with the hold's test, it makes %d", len(files))
	}

	dir := t.TempDir()
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for name, content := range files {
		copyPath := filepath.Join(dir, strings.ReplaceAll(name, "/", "-"))
		must(0, os.WriteFile(copyPath, []byte(content), 0o600))
		overlay.Replace[must(filepath.Abs(root+name))] = copyPath
	}
	name := filepath.Join(dir, "overlay.json")
	must(0, os.WriteFile(name, must(json.Marshal(overlay)), 0o600))
	return name
}

func TestACheckAStepAndAHoldEachTakeOneFileAndOneLine(t *testing.T) {
	overlay, program := overlayOfExamples(t), filepath.Join(t.TempDir(), "okenode")
	for _, args := range [][]string{
		{"build", "-overlay", overlay, "-o", program, "./cmd/okenode"},
		{"test", "-overlay", overlay, "-vet=off", "-count=1", "-run", "TheExampleHold", "./agent/holds"},
	} {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = root
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", args[0], err, out)
		}
	}

	machine := t.TempDir()
	must(0, os.Mkdir(machine+"/proc", 0o700))
	must(0, os.WriteFile(machine+"/proc/swaps", []byte("Filename Type\n/swapfile file\n"), 0o600))
	for line, want := range map[string]string{
		"explain SwapOn":                                         "kubelet would not start again",
		"check -o json --root " + machine:                        `"SwapOn"`,
		"plan -o json --root " + root + "docs/standin-sick-h100": `"motd"`,
	} {
		out, _ := exec.CommandContext(t.Context(), program, strings.Fields(line)...).CombinedOutput() // a sick machine exits with 1
		if !strings.Contains(string(out), want) {
			t.Errorf("`okenode %s` lacks %q:\n%s", line, want, out)
		}
	}
}
