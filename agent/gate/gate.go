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

// Run applies the steps whose work a reboot undoes and the first pod needs, and any change of CRI-O's
// runtimes that must be made while no container runs. It uses no network.
// If a step fails here, the daemon retries it and reports it.
func Run(ctx context.Context, m *step.Machine, sources config.Sources, log *zap.Logger) error {
	kubelet, err := m.Unit(ctx, "kubelet.service")
	if err != nil {
		return err
	}
	tooLate := kubelet.State == "active" || m.Containers() > 0
	if tooLate {
		return nil
	}

	sources.Host = m.Host
	sources.Metadata = func() instance.Instance {
		return instance.CacheFile.LoadOrZero(m.Host) // without the cache, the PCI bus shows the GPUs
	}
	cfg, err := config.Resolve(ctx, sources, config.WithoutCluster)
	if err != nil {
		return err
	}
	if err := service.MakeGPULocks(m.Host); err != nil {
		return err
	}
	graph, err := bootstrap.GateSteps(m.Host, cfg.Settings, cfg.Metadata, cfg.Shape())
	if err != nil {
		return err
	}
	logProgress := func(res result.Result) {
		log.Info(report.Describe(res),
			zap.String("step", res.Name), zap.String("state", string(res.State)), zap.String("reason", res.Reason))
	}
	runner := step.Runner{Graph: graph, Host: m.Host, Systemd: m.Systemd, Progress: logProgress}
	runner.Pass(ctx)
	return nil
}
