package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/agent/kube"
	"okenode/agent/oneshot"
	"okenode/bootstrap/mig"
	"okenode/probes/gpu"
	"okenode/probes/gpu/layout"
	"okenode/probes/gpu/sample"
	"okenode/probes/host"
	"okenode/probes/result"
)

func (c *cli) mig() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mig",
		Short: "Show the MIG layouts that fit, and the one that is there",
		Long: "Show the MIG layouts that fit, and the one that is there. To change it:\n\n" +
			"  kubectl label node NODE " + layout.ConfigLabel + "=all-1g.10gb --overwrite",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(c.migProfiles(), c.migStatus())
	return cmd
}

func askDriver(ctx context.Context, h *host.Host, cfg *config.Config) (sample.Sample, error) {
	if err := gpu.Paused(h); err != nil {
		return sample.Sample{}, err
	}
	now, err := (&gpu.NVML{Host: h, Timeout: cfg.GPU.Timeout}).Sample(ctx)
	if err != nil {
		return now, err
	}
	if gpu.NoDriver(now) || len(now.GPUs) == 0 {
		return now, fmt.Errorf("no NVIDIA driver lists a GPU (NVML code %d)", now.Code)
	}
	return now, nil
}

type migChoice struct {
	Name    string `json:"name"`
	Fits    bool   `json:"fits"`
	Devices int    `json:"devices"`
	// Layout is what it gives, or why it does not fit.
	Layout string `json:"layout"`
}

func (c *cli) migProfiles() *cobra.Command {
	var shape string
	cmd := &cobra.Command{
		Use: "profiles", Short: "List the layouts that fit this machine's GPUs, or a shape's", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, cfg, err := c.resolve(cmd.Context(), config.ForMIGProfiles, shapeFlag(shape)...)
			if err != nil {
				return err
			}
			file, err := cfg.GPU.MIG.File(h)
			if err != nil {
				return err
			}
			cards, err := cardsToList(cmd.Context(), h, cfg, shape)
			if err != nil {
				return usageError{err}
			}
			return c.showChoices(file, cards)
		},
	}
	cmd.Flags().StringVar(&shape, "shape", "", "the `SHAPE` to list them for, in place of this machine's GPUs")
	return cmd
}

// cardsToList returns the GPUs of the named shape. Without a name it asks the driver,
// and falls back on this machine's shape.
func cardsToList(ctx context.Context, h *host.Host, cfg *config.Config, shape string) ([]layout.Card, error) {
	ofShape := layout.OfShape(cfg.Shape())
	if shape != "" {
		if len(ofShape) == 0 {
			return nil, fmt.Errorf("okenode does not know the GPUs of %s; "+
				"write the whole name, as in BM.GPU.H100.8, or run this on such a machine", shape)
		}
		return ofShape, nil
	}
	now, err := askDriver(ctx, h, cfg)
	switch {
	case err == nil:
		return layout.OfSample(now), nil
	case len(ofShape) > 0:
		return ofShape, nil
	}
	return nil, fmt.Errorf("%w; name a shape, as --shape BM.GPU.H100.8", err)
}

func (c *cli) showChoices(file layout.File, cards []layout.Card) error {
	var choices []migChoice
	for _, name := range file.Names(cards) {
		layouts, err := file.Resolve(name, cards)
		choice := migChoice{Name: name, Fits: err == nil, Layout: layout.Summary(layouts)}
		if err != nil {
			choice.Layout = "does not fit: " + err.Error()
		}
		for _, l := range layouts {
			if l == nil || !l.Enabled {
				choice.Devices++
				continue
			}
			for _, count := range layout.Devices(*l) {
				choice.Devices += count
			}
		}
		choices = append(choices, choice)
	}
	if c.output == "json" {
		return printJSON(map[string][]migChoice{"layouts": choices})
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%d x %s\n\nNAME\tDEVICES\tLAYOUT\n", len(cards), cards[0].Name)
	for _, choice := range choices {
		fmt.Fprintf(table, "%s\t%d\t%s\n", choice.Name, choice.Devices, choice.Layout)
	}
	return table.Flush()
}

type migStatus struct {
	mig.Standing
	// Step is the daemon's verdict.
	Step result.Finding `json:"step,omitzero"`
	GPUs []migGPU       `json:"gpus"`
	// Error says why the GPUs could not be asked.
	Error string `json:"error,omitempty"`
}

type migGPU struct {
	Address     string            `json:"address"`
	Model       string            `json:"model"`
	Mode        string            `json:"mode"`
	PendingMode string            `json:"pendingMode"`
	Layout      string            `json:"layout"`
	Instances   []sample.Instance `json:"instances,omitempty"`
}

func describeGPU(g sample.GPU) migGPU {
	mode := map[bool]string{true: "on", false: "off"}
	d := migGPU{
		Address:     g.Address,
		Model:       g.Name,
		Mode:        mode[g.MIG.Value],
		PendingMode: mode[g.MIGAfterReset],
		Layout:      layout.Describe(g.Layout()),
		Instances:   g.Instances.Value,
	}
	switch {
	case g.MIG.Code.Inapplicable():
		d.Mode, d.PendingMode, d.Layout = "none", "none", "it has no MIG"
	case g.Address == "" || !g.MIG.Known():
		d.Mode, d.PendingMode, d.Layout = "unknown", "unknown", "it does not answer"
	case !g.Instances.Known():
		d.Layout = "not known; only root may list the instances"
	}
	return d
}

func (c *cli) migStatus() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the layout that is asked for, and each GPU's mode and instances",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, cfg, err := c.resolve(cmd.Context(), config.WithoutCluster)
			if err != nil {
				return err
			}
			kube.Quiet()
			daemon, _ := readStatus(h) // the GPUs can be shown without it
			status := migStatus{
				Standing: oneshot.MIGStanding(cmd.Context(), h, cfg),
				Step:     daemon.Find(mig.StepName).Finding,
				GPUs:     []migGPU{},
			}
			now, askErr := askDriver(cmd.Context(), h, cfg)
			if askErr != nil {
				finding := result.Of(askErr, result.Unknown, result.Reason{})
				status.Error = finding.Message + ". " + cmp.Or(finding.Remedy, "See `okenode check`.")
			}
			for _, g := range now.GPUs {
				status.GPUs = append(status.GPUs, describeGPU(g))
			}
			if c.output == "json" {
				err = printJSON(status)
			} else {
				err = status.print()
			}
			if askErr != nil && gpu.Paused(h) == nil {
				return errors.Join(err, errShown)
			}
			return err
		},
	}
}

func (s migStatus) print() error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	asked := "nothing, so the GPUs stay as they are"
	if s.Config != "" {
		asked = s.Config + ", by " + s.Source
	}
	printRow := func(label, value string) {
		if value != "" {
			fmt.Fprintf(table, "%s\t%s\n", label, result.OneLine(value))
		}
	}
	printRow("Asked", asked)
	printRow("Not ours", s.NotOurs)
	printRow("State", s.State)
	if s.NotOurs == "" { // otherwise the daemon's message says the same
		printRow("Daemon", s.Step.Message)
	}
	printRow("Remedy", s.Step.Remedy)
	printRow("GPUs", s.Error)
	if len(s.GPUs) > 0 {
		fmt.Fprintln(table, "\nGPU\tADDRESS\tMODE\tAFTER RESET\tLAYOUT")
	}
	for i, g := range s.GPUs {
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\n", i, g.Address, g.Mode, g.PendingMode, g.Layout)
	}
	return table.Flush()
}
