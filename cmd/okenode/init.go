package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/agent/firstconfig"
)

func (c *cli) initConfig() *cobra.Command {
	var o clusterOptions
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Print a first config from a kubeconfig, a cluster's OCID or oke bootstrap's flags",
		Args:  refuseInitArguments,
		Long: "Print a first config from a kubeconfig, a cluster's OCID or oke bootstrap's flags. " +
			"If no flag names a cluster, it is kubectl's current one.\n" +
			"It asks that cluster for its version and its private endpoint, unless flags give them. " +
			"kubectl signs in for that, and no credential reaches the config.",
		Example: "  okenode init > cluster.yaml\n" +
			"  okenode init --cluster-id ocid1.cluster.oc1.iad.aaaa... > cluster.yaml\n" +
			"  okenode init --apiserver-host 10.0.0.10 --ca LS0tLS1CRUdJTi... --kubernetes-version 1.34.2 " +
			"> cluster.yaml",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.configPath != "" || c.output != "text" {
				return usageError{errors.New("init prints YAML, and takes neither --config nor --output; " +
					"write `okenode init > FILE`")}
			}
			o.defaultsToKubeconfig = true
			cfg, err := o.resolve(cmd, config.Sources{Optional: true})
			if err != nil {
				return err
			}
			text, err := firstconfig.Commented(cfg)
			if err != nil {
				return err
			}
			_, err = fmt.Print(text)
			return err
		},
	}
	o.addTo(cmd)
	return cmd
}

// refuseInitArguments is for a kubeconfig, an OCID or the file to write that comes without its flag.
func refuseInitArguments(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || isPastedBootstrap(args) {
		return noArguments(cmd, args)
	}
	return usageError{fmt.Errorf("init takes no argument such as %.80q; name the cluster with --kubeconfig FILE or "+
		"--cluster-id OCID, and save the config with `> FILE`", args[0])}
}
