// Package gate is `okenode gate`, which runs at boot before kubelet starts.
package gate

import (
	"context"

	"go.uber.org/zap"

	"okenode/agent/config"
	"okenode/agent/report"
	"okenode/agent/service"
	"okenode/bootstrap"
	"okenode/bootstrap/step"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// Run does the steps whose work a reboot undoes and the first pod needs, and the change of
// CRI-O's runtimes that no container may be there for. It asks no network.
// What it cannot do, the daemon tries again and reports.
func Run(ctx context.Context, m *step.Machine, cfg *config.Config, log *zap.Logger) error {
	if kubelet, err := m.Unit(ctx, "kubelet.service"); err != nil || kubelet.State == "active" || m.Containers() > 0 {
		return err
	}
	inst := instance.CacheFile.LoadOrZero(m.Host) // the PCI bus tells enough
	if err := cfg.Complete(m.Host, inst, false); err != nil {
		return err
	}
	if err := service.MakeGPULocks(m.Host); err != nil {
		return err
	}
	graph, err := bootstrap.GateSteps(m.Host, cfg.Settings, inst, cfg.Shape())
	if err != nil {
		return err
	}
	runner := step.Runner{Graph: graph, Host: m.Host, Systemd: m.Systemd, Progress: func(res result.Result) {
		log.Info(report.Describe(res), zap.String("step", res.Name), zap.String("state", string(res.State)), zap.String("reason", res.Reason))
	}}
	runner.Pass(ctx)
	return nil
}
