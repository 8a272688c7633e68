package bundle

import (
	"cmp"
	"context"
	"os"
	"strings"

	"okenode/agent/config"
	"okenode/agent/oneshot"
	"okenode/probes/host"
)

const maxConfig = 1 << 20

func (t *taker) configFile() string { return cmp.Or(t.configPath, t.machine.Path(config.DefaultPath)) }

// config returns a new one each time. In place of one with mistakes it returns them, and an empty one.
func (t *taker) config() (*config.Config, error) {
	cfg, err := config.Load(t.configFile(), t.configPath == "")
	if err == nil {
		cfg.Normalise()
		err = cfg.Err()
	}
	if err != nil {
		cfg, _ = config.Load(os.DevNull, true) // it is empty
	}
	return cfg, err
}

func (t *taker) check(ctx context.Context) {
	inst, _ := oneshot.Instance(ctx, t.recorder) // the recording has the error
	cfg, _ := t.config()                         // keepConfig tells of mistakes
	if err := cfg.Complete(t.recorder, inst, false); err != nil {
		t.gap("there are no checks: %v", err)
		return
	}
	t.keepReport("check", oneshot.Check(ctx, t.recorder, cfg, inst))
}

func (t *taker) plan(ctx context.Context) {
	h := t.recorder
	inst, _ := oneshot.Instance(ctx, h)
	cfg, _ := t.config()
	_, err := cfg.Discover(ctx, h)
	if err = cmp.Or(err, cfg.Complete(h, inst, true), cfg.CheckMIG(h)); err == nil {
		plan := oneshot.Plan(ctx, h, cfg, inst)
		plan.CordonNote = oneshot.ForecastCordon(ctx, h, cfg, inst)
		t.keepReport("plan", plan)
		return
	}
	first, _, _ := strings.Cut(err.Error(), "\n")
	t.gap("there is no plan: %s", first)
	// The steps look all the same, so that the bundle can be planned with a config that is written later.
	if cfg, _ = t.config(); cfg.Complete(h, inst, false) == nil {
		oneshot.Plan(ctx, h, cfg, inst)
	}
}

// keepConfig takes in the files that the config names, so that it stands alone. One with mistakes
// is left out, since its secrets cannot be told.
func (t *taker) keepConfig(context.Context) {
	original, readErr := host.ReadFile(t.configFile(), maxConfig)
	text, _ := host.DecodeText(original) // t.config tells of a file that is not text
	t.learnFrom(text)
	cfg, err := t.config()
	t.locked(func() { t.mirrors = append(t.mirrors, cfg.Repos.Mirrors...) })
	if err != nil {
		t.gap("the config is refused and left out, so the verdicts are those without one: %v", err)
		return
	} else if readErr != nil {
		return
	}
	if text, err = cfg.WithoutArguments(placeholder).YAML(); err != nil {
		t.gap("the config is left out: %v", err)
		return
	}
	t.keep(config.DefaultPath[1:], text)
}
