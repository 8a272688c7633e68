package agent

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"okenode/agent/config"
	"okenode/agent/kube"
	"okenode/agent/lifecycle"
	"okenode/bootstrap/mig"
	"okenode/bootstrap/step"
	"okenode/probes"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/test/fakehost"
)

const h100Config = "instance: {shape: BM.GPU.H100.8}\n"

func configOf(t *testing.T, h *fakehost.Host, text string) *config.Config {
	h.WriteFile(config.DefaultPath, text)
	cfg, err := config.Load(h.Path(config.DefaultPath), false)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// following is a daemon whose reporter follows the GPUs. Nothing runs yet.
type following struct {
	*Daemon
	*gpuNews
	reporter *kube.Reporter
}

func follow(t *testing.T, h *fakehost.Host, configText string) following {
	cfg := configOf(t, h, configText)
	if err := cfg.Complete(h.Host, instance.Instance{}, false); err != nil {
		t.Fatal(err)
	}
	d := &Daemon{Machine: &step.Machine{Host: h.Host, Systemd: h}, Log: zap.NewNop(), board: quietBoard(h.Host), replan: make(chan struct{}, 1)}
	reporter := d.reporter(cfg.Kubelet(h.Host))
	return following{d, d.followGPUs(cfg, reporter, probes.New(h.Host, cfg.Shape(), instance.Instance{}, cfg.Checks, nil)), reporter}
}

// reportingH100 is a healthy node in service, whose reporter runs until ctx ends.
func reportingH100(t *testing.T) (context.Context, *node, following) {
	n := drainedNode(t)
	n.uncordon()
	f := follow(t, n.Host, h100Config)
	f.board.setCheck(result.Result{Name: configCheck, Finding: fine})
	f.board.see(fine)
	f.reporter.Policy, f.reporter.WeJoined = lifecycle.Always, func() bool { return true }
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	var running sync.WaitGroup
	running.Go(func() { f.reporter.Run(ctx) })
	t.Cleanup(running.Wait)
	t.Cleanup(stop)
	return ctx, n, f
}

func woken(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestAMissingTaintOnlyWarnsAndItsRemedyRestoresIt(t *testing.T) {
	ctx, n, f := reportingH100(t)
	await := func(what string, done func() bool) {
		for !done() {
			if !host.Sleep(ctx, 50*time.Millisecond) {
				t.Fatalf("never saw %s in %+v", what, f.board.snapshot())
			}
		}
	}
	var seen string
	await("the warning on the Node", func() bool {
		seen, _ = api.Kubectl(ctx, "get", "node", n.name, "-o", "json")
		return strings.Contains(seen, `\"reason\":\"TaintMissing\"`)
	})
	warning := f.board.snapshot().Find(taintCheck)
	if warning.State != result.Warning || strings.Contains(seen, `"unschedulable": true`) || strings.Contains(seen, "PassesWithWarning") || strings.Contains(seen, `"status": "False"`) {
		t.Errorf("got %+v, and the Node %s", warning, seen)
	}
	command := strings.Split(warning.Remedy, "`")[1]
	if want := "kubectl taint node " + n.name + " nvidia.com/gpu=present:NoSchedule"; command != want {
		t.Fatalf("the remedy is %q, want %q", command, want)
	}
	n.kubectl(strings.Fields(command)[1:]...)
	await("the taint", func() bool { return f.board.snapshot().Find(taintCheck).State == result.OK })
}

func TestOnlyTheVendorsTaintIsMissedAndOnlyIfItIsWanted(t *testing.T) {
	for text, want := range map[string]string{
		h100Config:                               "ok ",
		h100Config + "gpu: {taint: off}":         " ",
		"instance: {shape: BM.GPU.MI300X.8}":     "warning `kubectl taint node n amd.com/gpu=present:NoSchedule`",
		"instance: {shape: VM.Standard.E5.Flex}": " ",
	} {
		f := follow(t, fakehost.New(t, nil), text)
		if f.reporter.Follow != nil {
			f.reporter.Follow("n", nil, []string{"other", "nvidia.com/gpu"})
		}
		if res := f.board.snapshot().Find(taintCheck); !strings.HasPrefix(string(res.State)+" "+res.Remedy, want) {
			t.Errorf("%s: got %+v", text, res)
		}
	}
}

func TestOnlyOurOwnUnfinishedMIGChangeAsksForACordon(t *testing.T) {
	waits := result.Waiting.Because(result.Reason{Code: "GPUsInUse"}, "a pod")
	for name, c := range map[string]struct {
		config, state, manager string
		step                   result.Finding
		want                   bool
	}{
		"it waits for pods":       {"", "pending", "false", waits, true},
		"the daemon has started":  {"", "pending", "false", result.Unseen, true},
		"it waits for a driver":   {"", "pending", "false", result.Skipped.Because(result.Reason{Code: "DriverNotLoaded"}, "later"), false},
		"it has ended":            {"", "success", "false", result.Unseen, false},
		"mig-manager is on":       {"", "pending", "true", result.Unseen, false},
		"the config gives it off": {"gpu: {mig: {owner: operator}}", "pending", "", result.Unseen, false},
	} {
		f := follow(t, fakehost.New(t, nil), h100Config+c.config)
		f.board.setStep(result.Result{Name: "mig", Finding: c.step})
		if got := f.reporter.Changing(map[string]string{mig.StateLabel: c.state, mig.ManagerLabel: c.manager}); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
	f := follow(t, fakehost.New(t, nil), h100Config)
	f.board.observeNode(fine, "n", lifecycle.Status{By: lifecycle.MIG})
	for _, verdict := range []result.Finding{waits, fine} {
		f.board.setStep(result.Result{Name: "mig", Finding: verdict})
		if got := f.reporter.Changing(map[string]string{mig.StateLabel: "success"}); got == verdict.State.Passes() {
			t.Errorf("with the cordon on and the step %s: got %v", verdict.State, got)
		}
	}
}

func TestTheStepsAreWokenByNewsOfTheGPUsAndByNothingElse(t *testing.T) {
	f := follow(t, fakehost.New(t, nil), h100Config)
	look := func(check string, finding result.Finding) func() {
		return func() {
			group, _, _ := strings.Cut(check, ".")
			f.see(probes.Outcome{Group: group, Results: []result.Result{{Name: check, Finding: finding}}})
		}
	}
	label := func(layout, other string) func() {
		return func() { f.reporter.Follow("n", map[string]string{mig.ConfigLabel: layout, "other": other}, nil) }
	}
	for _, c := range []struct {
		name   string
		happen func()
		want   bool
	}{
		{"the first look", look("gpu.driver", result.Waiting.Because(result.Reason{Code: "DriverNotLoaded"}, "code 9")), false},
		{"other words", look("gpu.driver", result.Waiting.Because(result.Reason{Code: "DriverNotLoaded"}, "code 12")), false},
		{"a driver", look("gpu.driver", result.OK.Say("driver 570 answers")), true},
		{"another group", look("rdma.link", lost), false},
		{"the same again", look("gpu.driver", result.OK.Say("driver 570 answers")), false},
		{"a new driver", look("gpu.driver", result.OK.Say("driver 580 answers")), true},
		{"a layout", label("all-disabled", "a"), true},
		{"another label", label("all-disabled", "b"), false},
		{"another layout", label("all-1g.10gb", "b"), true},
	} {
		if c.happen(); woken(f.replan) != c.want {
			t.Errorf("%s: woken is not %v", c.name, c.want)
		}
	}
}

func TestNewLabelsWakeTheReporterAndGoOnlyOnANodeThatWeJoined(t *testing.T) {
	h := fakehost.New(t, map[string]string{"/etc/oke/okenode.env": step.EnvLine("OKENODE_FOUND_LABELS", "a=1,b=1")})
	f := follow(t, h, h100Config)
	look := func(value string) bool {
		woken(f.board.changed)
		f.see(probes.Outcome{Group: "gpu", Labels: map[string]string{"a": value}})
		return woken(f.board.changed)
	}
	if !look("1") || look("1") || !look("2") {
		t.Error("the reporter is not woken by new labels alone")
	}
	if now, _ := f.reporter.Labels(); now != nil {
		t.Errorf("someone else's node gets %v", now)
	}
	h.WriteFile(step.UnitDir+"/oke.service.d/10-okenode-hold.conf", "")
	if got := fmt.Sprint(f.reporter.Labels()); got != "map[a:2] map[a:1 b:1]" {
		t.Errorf("got %s", got)
	}
}
