package agent

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"okenode/agent/config"
	"okenode/agent/holds"
	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/bootstrap/step"
	"okenode/probes"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/oci"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/standin/metadata"
	standin "okenode/test/standin/oci"
)

func TestTheDaemonWaitsForThePolicyAndANodeNeverAsksAgain(t *testing.T) {
	ca, err := os.ReadFile("config/testdata/ca.pem")
	if err != nil {
		t.Fatal(err)
	}
	api := standin.ForNode(t)
	api.SetCluster(standin.Cluster{PrivateEndpoint: "192.0.2.100:6443", Version: "v1.34.2", CA: string(ca)})
	api.Revoke(standin.UseClusters)
	h := fakehost.New(t, map[string]string{config.DefaultPath: "cluster: {id: " + standin.ClusterID + "}"})
	d := &Daemon{Machine: &step.Machine{Host: h.Host, Systemd: h}, ConfigPath: h.Path(config.DefaultPath), Log: zap.NewNop()}

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	l := newLoop(initialState(h.Host), &d.latest)
	go l.run(ctx)
	waited := make(chan report.Report, 1)
	go func() {
		for d.Report().RetryAt.IsZero() && host.Sleep(ctx, 10*time.Millisecond) {
			continue
		}
		waited <- d.Report()
		api.Grant(standin.UseClusters)
	}()
	work, ok := d.awaitWork(ctx, l)
	if !ok || work.Config.Cluster.Endpoint != "192.0.2.100" {
		t.Fatalf("it ends with %s", d.Report().Line())
	}
	cfg, r := work.Config, <-waited
	if res := r.Find(configCheck); r.Bad() || res.State != result.Waiting || res.Reason != "OCINotAuthorized" || !strings.Contains(res.Remedy, "Allow dynamic-group NODES to use clusters") {
		t.Errorf("without the policy it showed %+v", res)
	}
	if kept, err := oci.ClusterFile.Load(h.Host); err != nil || kept.ID != standin.ClusterID {
		t.Errorf("it kept %+v, %v", kept, err)
	}

	h.WriteFile(cluster.KubeletConfig, "{}")
	calls := api.Calls(standin.Any)
	again, _, finding := d.loadConfig(ctx)
	if finding.State != result.OK || again.Cluster != cfg.Cluster || api.Calls(standin.Any) != calls {
		t.Errorf("a node gives %+v and %+v after %d more calls", finding, again, api.Calls(standin.Any)-calls)
	}
}

func TestMaintenanceChangesNoConditionPhaseOrCordon(t *testing.T) {
	api, h := standin.ForNode(t), fakehost.New(t, nil).Host
	inst := instance.Instance{ID: metadata.InstanceID, Compartment: metadata.Compartment}
	settings := probes.Settings{Health: probes.Health{Checks: map[string]string{}}}
	var seen, fit []result.Result
	for _, res := range probes.New(h, instance.Shape{}, inst, settings, nil).Results() {
		if res.Name == "oci.maintenance" {
			seen = append(seen, res)
		} else {
			settings.Health.Checks[res.Name], fit = "off", append(fit, result.Result{Name: res.Name, Finding: result.OK.Say("fine")})
		}
	}
	look := func() {
		suite := probes.New(h, instance.Shape{}, inst, settings, nil)
		suite.Once(t.Context())
		seen = append(seen, report.New(nil, suite.Results()).Find("oci.maintenance"))
	}
	api.SetEvents(standin.Event{State: "STARTED"})
	look()
	api.Fail(standin.ListInstanceMaintenanceEvents, 1, standin.Fault{Status: 503, RetryAfter: 3600})
	look()
	api.Revoke(standin.InspectMaintenance)
	look()

	without := report.New([]result.Result{{Name: "join", Finding: result.OK.Say("joined")}}, fit)
	for i, state := range []result.State{result.Waiting, result.Warning, result.Unknown, result.Skipped} {
		with := report.New(without.Steps, append(slices.Clone(fit), seen[i]))
		with.Holds = holds.OfResults(with.Steps, with.Checks)
		if seen[i].State != state || with.Bad() || report.PhaseOf(with, true) != report.Ready || !slices.Equal(with.Conditions(), without.Conditions()) {
			t.Errorf("%+v, which should be %s, gives %s and %+v", seen[i], state, report.PhaseOf(with, true), with.Conditions())
		}
		for _, n := range []lifecycle.Node{{}, {Joining: true}, {Cordon: lifecycle.Cordon{On: true, Mark: lifecycle.Join}}, {Cordon: lifecycle.Cordon{On: true, Mark: lifecycle.Fault}, Pods: lifecycle.Pods{Known: true}}} {
			if got := lifecycle.Decide(lifecycle.Always, n, holds.Machine(with)); got.On {
				t.Errorf("%s leaves %+v with %+v", state, n, got)
			}
		}
	}
}
