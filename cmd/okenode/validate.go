package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"okenode/agent/config"
	"okenode/probes/cluster"
	"okenode/probes/result"
)

const fromMetadataHelp = "let the cluster's endpoint, CA and version be missing: the instance's metadata will have them"

func (c *cli) validate() *cobra.Command {
	var fromMetadata bool
	cmd := &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Check a config, and show it as it takes effect",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				c.configPath = args[0]
			}
			h, err := c.machine()
			if err != nil {
				return err
			}
			sources := c.sources(cmd.Context(), h)
			sources.ClusterFromMetadata = fromMetadata
			cfg, err := config.Resolve(cmd.Context(), sources, config.ForValidate)
			if err != nil {
				return err
			}
			for _, warning := range cfg.Warnings {
				fmt.Fprintln(os.Stderr, "okenode:", warning)
			}
			if c.output == "json" {
				return printEffective(cfg)
			}
			return printValues(cfg)
		},
	}
	cmd.Flags().BoolVar(&fromMetadata, "from-metadata", false, fromMetadataHelp)
	c.rootFlag(cmd)
	return cmd
}

func printValues(cfg *config.Config) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KEY\tFROM\tVALUE")
	for _, value := range cfg.Values() {
		fmt.Fprintf(table, "%s\t%s\t%s\n", value.Key, value.Source, tableText(value))
	}
	shape := cfg.Shape()
	isUnknownGPUShape := shape.HasGPUs() && !shape.Listed
	if cfg.Instance.Shape != "" && isUnknownGPUShape {
		fmt.Fprintf(os.Stderr, "okenode: the shape %s is not one that okenode knows; "+
			"check its spelling, or set gpu.expected, rdma.ports and storage.expectedDisks\n", cfg.Instance.Shape)
	}
	fmt.Fprintln(table, "\nThe config is valid.")
	return table.Flush()
}

// tableText puts a value on one line, and describes the CA instead of printing it.
func tableText(value config.Value) string {
	text := value.Text
	if value.Key == cluster.CAKey {
		if ca, err := cluster.ParseCA([]byte(text)); err == nil {
			text = ca.String()
		}
	}
	return result.Printable(strings.Join(strings.Fields(text), " "))
}

// printEffective goes through YAML so that the keys are the config's own.
func printEffective(cfg *config.Config) error {
	text, err := cfg.Redacted().YAML()
	if err != nil {
		return err
	}
	var effective map[string]any
	if err := yaml.Unmarshal([]byte(text), &effective); err != nil {
		return err
	}
	sources := map[string]string{}
	for _, v := range cfg.Values() {
		sources[v.Key] = v.Source
	}
	effective["sources"] = sources
	return printJSON(effective)
}
