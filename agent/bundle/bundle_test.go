package bundle

import (
	"context"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"okenode/agent/config"
	"okenode/agent/report"
	"okenode/probes/cluster"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/site"
	"okenode/test/fakegpu"
	"okenode/test/fakehost"
	"okenode/test/standin/nvml"
)

// replays takes a bundle, and fails the test unless that gives the machine's verdicts once the machine is gone, decades later.
func (m *machine) replays(commands ...command) (Bundle, *host.Host) {
	t := m.t
	t.Helper()
	var live []report.Report
	for _, c := range commands {
		live = append(live, c.on(t, m.Host.Host))
	}
	b := m.take()
	m.leave()
	h := open(t, unpack(t, b))
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(b.Taken.AddDate(20, 0, 0)))
		for i, c := range commands {
			replayed := c.on(t, h)
			same(t, c.name+" on the bundle", replayed, c.kept(t, h))
			for j, res := range replayed.Checks {
				if theirs := &live[i].Checks[j].Since; theirs.Sub(res.Since).Abs() < time.Minute { // the stand-in's uptime stands still
					*theirs = res.Since
				}
				if res.Reason == "SiteCheckFailed" {
					live[i].Checks[j].Message = site.OutputLeftOut
				}
			}
			same(t, c.name+" beside the machine's", replayed, live[i])
		}
	})
	return b, h
}

func wantGap(t *testing.T, b Bundle, text string) {
	t.Helper()
	if !slices.ContainsFunc(b.Gaps, func(gap string) bool { return strings.Contains(gap, text) }) || !strings.Contains(string(b.Files["report.txt"]), text) {
		t.Errorf("%q is not among the gaps %q, or not in the report", text, b.Gaps)
	}
}

func wantFile(t *testing.T, b Bundle, name, text string) {
	t.Helper()
	if !strings.Contains(string(b.Files[name]), text) {
		t.Errorf("%q is not in %s:\n%.2000s", text, name, b.Files[name])
	}
}

func TestABundleGivesTheNodesOwnVerdictsAnywhereAndLater(t *testing.T) {
	m := sickNode(t)
	m.WriteProgram("/usr/bin/nvidia-ctk", "/usr/bin/crio")
	m.write(map[string]string{
		config.DefaultPath:                  m.config("gpu: {mig: {config: all-1g.10gb}}\nhealth:\n  site: [{name: disk, command: [sh, -c, 'echo worn; exit 1']}]\n"),
		"/etc/crio/crio.conf.d/10-own.conf": "[crio.runtime.runtimes.nvidia]\nruntime_path = \"/gone\"\n",
		gpu.LastSampleFile.Path:             `{"version":1,"sample":{"driver":"before"}}`,
		report.StatusFile.Path:              `{"version":1,"phase":"Unhealthy"}`,
	})
	m.On("journalctl", func(argv []string) (string, error) { return "lines of " + argv[len(argv)-1] + "\n", nil })
	b, h := m.replays(check, plan)
	checks := check.on(t, h)
	for name, want := range map[string]string{
		"gpu.count": "failed GPULost", "gpu.xid": "failed Xid79", "gpu.driver": "ok", "gpu.runtime": "warning RuntimePathMissing", "rdma.link": "failed PortDown",
		"runtime.kubelet": "ok", "runtime.crio": "ok", "site.disk": "failed SiteCheckFailed",
	} {
		verdict(t, checks, name, want)
	}
	verdict(t, plan.on(t, h), "download", "ok")
	for name, text := range map[string]string{
		"nvml.json": `"driver": "570.148.08"`, "dev/kmsg": "fallen off", "journal/okenode.log": "--unit=okenode", "journal/kernel-previous-boot.log": "--boot=-1",
		gpu.LastSampleFile.Path[1:]: "before", "etc/crio/crio.conf.d/10-own.conf": "/gone",
		"report.txt": "The daemon was not seen to run. This is the last report that it left.\nPhase     Unhealthy",
	} {
		wantFile(t, b, name, text)
	}
	must(t, filepath.Walk(h.Root, func(name string, info fs.FileInfo, err error) error {
		if err == nil && (info.Mode().Perm()&0o077 != 0 || !info.IsDir() && !info.Mode().IsRegular() || strings.Contains(info.Name(), ":")) {
			t.Errorf("%s is unpacked as %v", name, info.Mode())
		}
		return err
	}))
}

func TestAMachineThatCannotJoinIsPlannedAgainWithoutItsCluster(t *testing.T) {
	m := sickNode(t)
	m.Remove(cluster.KubeletConfig)
	m.write(map[string]string{"/var/lib/dpkg/status": "", fakegpu.StatePath: nvml.H100State(8), "/proc/77/comm": "train\n"})
	m.WriteLink("/proc/77/fd/3", "/dev/nvidia-uvm")
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, `{"gitVersion": "v1.33.1"}`) }))
	t.Cleanup(api.Close)
	m.servers = append(m.servers, api)
	m.WriteFile("/etc/okenode/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw})))
	m.WriteFile(config.DefaultPath, fmt.Sprintf("cluster: {endpoint: 127.0.0.1, port: %d, bootstrapPort: %[1]d, ca: ca.pem, kubernetesVersion: 1.34.2}\n", api.Listener.Addr().(*net.TCPAddr).Port))
	_, h := m.replays(plan)
	steps := plan.on(t, h)
	verdict(t, steps, "join", "blocked VersionSkew")
	verdict(t, steps, "slurm", "waiting GPUsBusy")
	verdict(t, steps, "storage", "pending AfterOtherSteps")
}

func TestAHungDriverIsAskedOnce(t *testing.T) {
	m := sickNode(t)
	runs := filepath.Join(t.TempDir(), "runs")
	m.gpus.Set("", "log "+runs, "hang")
	m.WriteProgram("/usr/bin/nvidia-ctk")
	m.WriteFile(config.DefaultPath, m.config("gpu: {timeout: 2s}\n"))
	b := m.take()
	if started, _ := os.ReadFile(runs); len(strings.Fields(string(started))) > 1 || b.Files["nvml.json"] != nil {
		t.Errorf("NVML was started by %q, and gave %s", started, b.Files["nvml.json"])
	}
	h := open(t, unpack(t, b))
	verdict(t, check.on(t, h), "gpu.driver", "unknown NVMLTimeout")
	verdict(t, check.on(t, h), "gpu.xid", "failed Xid79")
	verdict(t, plan.on(t, h), "cdi", "warning CannotPlan")
}

func TestAReadThatHangsCostsOnlyItsOwnVerdicts(t *testing.T) {
	m := sickNode(t)
	const hangs = "/etc/sysctl.d/90-okenode.conf"
	m.WriteFile("/etc/sysctl.d/", "")
	must(t, syscall.Mkfifo(m.Path(hangs), 0o600))
	m.On("journalctl", fakehost.Exit(1, "No journal files were found."))
	ctx, timeUp := context.WithCancel(t.Context())
	taker := newTaker(m.Host.Host, "")
	go func() {
		for checked := false; !checked && host.Sleep(ctx, 10*time.Millisecond); {
			taker.locked(func() { checked = taker.reports["check"] != "" })
		}
		timeUp()
	}()
	b := taker.take(ctx, "test")
	wantGap(t, b, "the plan did not end in time")
	wantGap(t, b, "the machine has not answered: read "+hangs)
	wantGap(t, b, "No journal files")
	h := open(t, unpack(t, b))
	same(t, "check", check.on(t, h), check.kept(t, h))
	verdict(t, plan.on(t, h), "tuning", "unknown CannotPlan")
	verdict(t, plan.on(t, h), "repos", "pending")
}

func TestABundleNeedsNoConfigAndCanBePlannedWithOneLater(t *testing.T) {
	for name, text := range map[string]string{"none": "", "refused": "clustre: {}\nhooks:\n  afterJoin:\n  - command:\n    - /bin/x\n    - PLANTED\n    timeout: 1m\n"} {
		t.Run(name, func(t *testing.T) {
			m := sickNode(t)
			later := m.config("")
			if m.Remove(config.DefaultPath); text != "" {
				m.WriteFile(config.DefaultPath, text)
			}
			b := m.take()
			wantGap(t, b, "there is no plan")
			if text != "" {
				wantGap(t, b, "did you mean cluster?")
				for name, content := range b.Files {
					if strings.Contains(string(content), mark) {
						t.Errorf("%s has the hook's argument", name)
					}
				}
			}
			h := open(t, unpack(t, b))
			same(t, "check", check.on(t, h), check.kept(t, h))
			verdict(t, check.on(t, h), "gpu.count", "failed GPULost")
			must(t, os.MkdirAll(h.Root+host.ConfigDir, 0o700))
			must(t, os.WriteFile(h.Root+config.DefaultPath, []byte(later), 0o600))
			verdict(t, plan.on(t, h), "packages", "ok")
			verdict(t, plan.on(t, h), "repos", "pending")
		})
	}
}

func TestWhatABundleDoesNotHoldIsUnknown(t *testing.T) {
	b := sickNode(t).take()
	b.Files[host.RecordingName] = regexp.MustCompile(`(?m)^.*(mlx5_0/ports/1/state|"unit","subject":"slurmd).*\n`).ReplaceAll(b.Files[host.RecordingName], nil)
	delete(b.Files, "dev/kmsg")
	h := open(t, unpack(t, b))
	checks, steps := check.on(t, h), plan.on(t, h)
	verdict(t, checks, "rdma.link", "unknown CannotProbe")
	verdict(t, checks, "gpu.xid", "unknown CannotProbe")
	verdict(t, checks, "gpu.count", "failed GPULost")
	verdict(t, steps, "slurm", "unknown CannotPlan")
	verdict(t, steps, "download", "ok")
	if got, want := checks.Find("rdma.link").Message, `the bundle has no answer to "read /sys/class/infiniband/mlx5_0/ports/1/state"; without that, it looks failed PortDown`; !strings.HasPrefix(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
