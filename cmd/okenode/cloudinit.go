package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	cloudinit "okenode/cloud-init"
	"okenode/probes/host"
)

func (c *cli) cloudInit() *cobra.Command {
	var o cloudinit.Options
	var target clusterOptions
	var keyFile string
	var fromMetadata bool
	cmd := &cobra.Command{
		Use:   "cloud-init",
		Short: "Print user data that installs okenode with a config",
		Args:  noArguments,
		Long: "Print user data that installs okenode with a config. It takes the flags of `okenode init` too, " +
			"which override the config or stand in for it.",
		Example: "  okenode cloud-init --config cluster.yaml --package-url https://example.com/okenode_amd64.deb " +
			"--package-sha256 SUM > user-data.yaml\n" +
			"  okenode cloud-init --kubeconfig ~/.kube/config --repository https://example.com/apt " +
			"--repository-key okenode.asc > user-data.yaml",
		RunE: func(cmd *cobra.Command, _ []string) error {
			sources := config.Sources{
				File:                c.configPath,
				Optional:            c.configPath == "",
				ClusterFromMetadata: fromMetadata,
			}
			if !namesCluster(cmd) { // this machine's config has no place in user data for a cluster that flags name
				sources.File = cmp.Or(c.configPath, config.DefaultPath)
			}
			cfg, err := target.resolve(cmd, sources)
			if err != nil {
				return err
			}
			return printUserData(cfg, o, keyFile)
		},
	}
	target.addTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.URL, "package-url", "", "the `URL` of okenode's .deb or .rpm")
	flags.StringVar(&o.SHA256, "package-sha256", "", "that package's SHA-256 `SUM`")
	flags.StringVar(&o.Repository, "repository", "",
		"install from the apt repository at `URL`; a suite and component other than \"stable main\" may follow")
	flags.StringVar(&keyFile, "repository-key", "", "the `FILE` with the repository's armored public key")
	flags.BoolVar(&o.Unsigned, "repository-unsigned", false, "trust the repository without a key")
	flags.BoolVar(&o.ExposeSecrets, "expose-secrets", false,
		"allow secrets in the user data, which every user and pod on the machine can read from the metadata service")
	flags.BoolVar(&o.Gzip, "gzip", false, "compress the user data, which cloud-init reads just as well")
	flags.IntVar(&o.Reserve, "reserve", 4000, "`BYTES` of OCI's 32,000 to leave for SSH keys and other metadata")
	flags.BoolVar(&fromMetadata, "from-metadata", false, fromMetadataHelp)
	return cmd
}

func printUserData(cfg *config.Config, o cloudinit.Options, keyFile string) error {
	var err error
	if o.Config, err = cfg.YAML(); err != nil {
		return err
	}
	if keyFile != "" {
		if o.Key, err = readRepositoryKey(keyFile); err != nil {
			return usageError{err}
		}
	}
	o.AllowUnsignedHTTP = cfg.Repos.AllowUnsignedHTTP
	o.Proxy = cfg.Proxy.URL
	o.NoProxy = strings.Join(cfg.Proxy.NoProxy, ",")
	data, err := cloudinit.Render(o)
	if err != nil {
		return usageError{err}
	}
	_, err = os.Stdout.Write(data)
	return err
}

func readRepositoryKey(file string) (string, error) {
	data, err := host.ReadFile(file, 1<<20)
	if err != nil {
		return "", fmt.Errorf("--repository-key: %w", err)
	}
	text, err := host.DecodeText(data)
	if err != nil {
		return "", fmt.Errorf("--repository-key %s: %w, or export it with `gpg --export --armor`", file, err)
	}
	return strings.TrimSpace(strings.Join(host.Lines(text), "\n")), nil
}
