package bundle

import (
	"cmp"
	"context"
	"os"
	"strings"

	"okenode/agent/config"
	"okenode/agent/oneshot"
	"okenode/probes/host"
	"okenode/probes/instance"
)

const maxConfig = 1 << 20

func (t *taker) configFile() string { return cmp.Or(t.configPath, t.machine.Path(config.DefaultPath)) }

func (t *taker) configSources() config.Sources {
	return config.Sources{File: t.configFile(), Optional: t.configPath == "", Host: t.recorder}
}

// resolveConfig reads the machine through the recorder. It uses an empty config in place of one with
// mistakes, which keepConfig reports.
func (t *taker) resolveConfig(ctx context.Context, purpose config.Purpose) (*config.Config, error) {
	inst, _ := oneshot.Instance(ctx, t.recorder) // the recording has the error
	sources := t.configSources()
	if _, err := config.Resolve(ctx, sources, config.AsWritten); err != nil {
		sources.File = os.DevNull
	}
	sources.Metadata = func() instance.Instance { return inst }
	return config.Resolve(ctx, sources, purpose)
}

func (t *taker) check(ctx context.Context) {
	cfg, err := t.resolveConfig(ctx, config.WithoutCluster)
	if err != nil {
		t.gap("there are no checks: %v", err)
		return
	}
	t.keepReport("check", oneshot.Check(ctx, t.recorder, cfg, cfg.Metadata))
}

func (t *taker) plan(ctx context.Context) {
	h := t.recorder
	cfg, err := t.resolveConfig(ctx, config.ForBundle)
	if err == nil {
		plan := oneshot.Plan(ctx, h, cfg, cfg.Metadata)
		plan.CordonNote = oneshot.ForecastCordon(ctx, h, cfg, cfg.Metadata)
		t.keepReport("plan", plan)
		return
	}
	first, _, _ := strings.Cut(err.Error(), "\n")
	t.gap("there is no plan: %s", first)
	// The steps are planned anyway, so that the bundle has what they read for a config that is written later.
	if cfg, err := t.resolveConfig(ctx, config.WithoutCluster); err == nil {
		oneshot.Plan(ctx, h, cfg, cfg.Metadata)
	}
}

// keepConfig stores the config with the files that it names inlined. A config with mistakes
// is left out, since its secrets cannot be found reliably.
func (t *taker) keepConfig(ctx context.Context) {
	original, readErr := host.ReadFile(t.configFile(), maxConfig)
	text, _ := host.DecodeText(original) // Resolve reports a file that is not text
	t.learnFrom(text)
	cfg, err := config.Resolve(ctx, t.configSources(), config.AsWritten)
	if err != nil {
		t.gap("the config is refused and left out, so the verdicts are those without one: %v", err)
		return
	}
	t.locked(func() { t.mirrors = append(t.mirrors, cfg.Repos.Mirrors...) })
	if readErr != nil {
		return
	}
	if text, err = cfg.WithoutArguments(placeholder).YAML(); err != nil {
		t.gap("the config is left out: %v", err)
		return
	}
	t.keep(config.DefaultPath[1:], text)
}
