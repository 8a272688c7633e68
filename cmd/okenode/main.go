// Command okenode makes an Oracle Cloud GPU machine a node of an OKE cluster, and reports on it.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/agent/oneshot"
	"okenode/agent/report"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// version is set by the build.
var version = "unreleased"

// errShown makes the exit status 1 for a result that has been printed already.
var errShown = errors.New("failed or blocked")

// errNoVerdict makes the exit status 3 for checks that have been printed already.
var errNoVerdict = errors.New("no verdict")

// usageError makes the exit status 2.
type usageError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := execute(ctx)
	stop()
	os.Exit(status)
}

// cli holds the flags that several commands share.
type cli struct {
	configPath, output, root string
}

func execute(ctx context.Context) int {
	var c cli
	started := false
	root := &cobra.Command{
		Use: "okenode", Version: version, SilenceErrors: true, SilenceUsage: true,
		Short: "Make an Oracle Cloud GPU machine a node of an OKE cluster, and report on it",
		Long: "okenode makes an Oracle Cloud GPU machine a self-managed node of an OKE cluster, and reports on it.\n\n" +
			"Exit status: 0 fine (warnings and pending changes too), 1 failed or blocked, 2 bad usage or config,\n" +
			"3 the checks reached no verdict.",
		PersistentPreRunE: func(*cobra.Command, []string) error {
			if c.output != "text" && c.output != "json" {
				return fmt.Errorf("--output is %q; write text or json", c.output)
			}
			started = true
			return nil
		},
	}
	root.PersistentFlags().StringVar(&c.configPath, "config", "", "the config `FILE` (default "+config.DefaultPath+")")
	root.PersistentFlags().StringVarP(&c.output, "output", "o", "text", "`FORMAT` of the result: text or json")
	root.AddCommand(c.validate(), c.cloudInit(), c.plan(), c.join(), c.upgrade(), c.leave(), c.run(), c.status(), c.check(), c.bundle(), c.explain(), c.ack(), c.pause(), c.mig(), c.gate(), c.stopped())

	cmd, err := root.ExecuteContextC(ctx)
	mistakes, badConfig := errors.AsType[config.Mistakes](err)
	_, badUsage := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errShown):
		return 1
	case errors.Is(err, errNoVerdict):
		return 3
	case badConfig:
		if fmt.Fprintln(os.Stderr, err); c.output == "json" {
			_ = printJSON(map[string]config.Mistakes{"errors": mistakes})
		}
		return 2
	case badUsage || !started:
		fmt.Fprintf(os.Stderr, "okenode: %s\nSee `%s --help`.\n", result.Redact(err.Error()), cmd.CommandPath())
		return 2
	}
	fmt.Fprintln(os.Stderr, "okenode:", result.Redact(err.Error()))
	return 1
}

func (c *cli) rootFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.root, "root", "", "read the unpacked bundle or captured tree in `DIR` in place of this machine; runs no command, opens no connection")
}

func (c *cli) machine() (*host.Host, error) {
	if c.root == "" {
		return host.Live(), nil
	}
	h, err := host.Capture(c.root)
	if err != nil {
		return nil, usageError{fmt.Errorf("--root: %w", err)}
	}
	return h, nil
}

// load returns the machine, and the config that was named or else the machine's own if it has one.
func (c *cli) load() (h *host.Host, cfg *config.Config, err error) {
	if h, err = c.machine(); err != nil {
		return nil, nil, err
	}
	cfg, err = config.Load(cmp.Or(c.configPath, h.Path(config.DefaultPath)), c.configPath == "")
	return h, cfg, err
}

// loadAsRoot is for a command that must read kubelet's credential even to look.
func (c *cli) loadAsRoot() (*host.Host, *config.Config, error) {
	if os.Geteuid() != 0 {
		return nil, nil, errNotRoot
	}
	return c.load()
}

// loadShape needs no cluster, and takes the shape from a flag if it is given.
func (c *cli) loadShape(ctx context.Context, shape string) (*host.Host, *config.Config, instance.Instance, error) {
	h, cfg, err := c.load()
	if err != nil {
		return nil, nil, instance.Instance{}, err
	}
	if shape != "" {
		cfg.Set("instance.shape", shape, "--shape")
	}
	inst, err := complete(ctx, h, cfg, false)
	return h, cfg, inst, err
}

// complete adds the machine's fallbacks. A command goes on without metadata, and says so.
func complete(ctx context.Context, h *host.Host, cfg *config.Config, needCluster bool) (instance.Instance, error) {
	inst, err := oneshot.Instance(ctx, h)
	if err != nil && !errors.Is(err, instance.ErrNotOCI) {
		fmt.Fprintln(os.Stderr, "okenode: going on without fresh metadata:", result.Redact(err.Error()))
	}
	if needCluster {
		if _, err := cfg.Discover(ctx, h); err != nil {
			return inst, notFoundError{result.Of(err, result.Waiting, result.Reason{})}
		}
	}
	return inst, cfg.Complete(h, inst, needCluster)
}

// notFoundError is a cluster.id that OCI gives no cluster for.
type notFoundError struct{ result.Finding }

func (e notFoundError) Error() string {
	return strings.TrimSuffix(e.Message+"\nRemedy: "+e.Remedy, "\nRemedy: ")
}

// show prints a report, and fails if anything in it is failed or blocked.
func (c *cli) show(r report.Report, diffs bool) error {
	var err error
	if c.output == "json" {
		err = printJSON(r)
	} else {
		err = r.Print(os.Stdout, diffs)
	}
	if err == nil && r.Bad() {
		return errShown
	}
	return err
}

func printJSON[T any](value T) error { return report.WriteJSON(os.Stdout, value) }
