// Command okenode makes an Oracle Cloud GPU machine a node of an OKE cluster, and reports on it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/probes/result"
)

// version is set by the build.
var version = "unreleased"

// The exit statuses.
const (
	exitOK        = 0
	exitFailed    = 1
	exitBadUsage  = 2
	exitNoVerdict = 3
)

// errShown makes the exit status 1 for a result that has been printed already.
var errShown = errors.New("failed or blocked")

// errNoVerdict makes the exit status 3 for checks that have been printed already.
var errNoVerdict = errors.New("no verdict")

// usageError makes the exit status 2.
type usageError struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var c cli
	status := c.exitStatus(c.rootCommand().ExecuteContextC(ctx))
	stop()
	os.Exit(status)
}

// cli holds the flags that several commands share.
type cli struct {
	configPath, output, root string
	verbose                  bool
	// parsed is set once the command line has been accepted. An error before that is one of usage.
	parsed bool
}

func (c *cli) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "okenode",
		Short: "Make an Oracle Cloud GPU machine a node of an OKE cluster, and report on it",
		Long: "okenode makes an Oracle Cloud GPU machine a self-managed node of an OKE cluster, " +
			"and reports on it.\n\n" +
			"Exit status: 0 fine (warnings and pending changes too), 1 failed or blocked, 2 bad usage or config,\n" +
			"3 the checks or the diag reached no verdict.",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			if c.output != "text" && c.output != "json" {
				return fmt.Errorf("--output is %q; write text or json", c.output)
			}
			c.parsed = true
			return nil
		},
	}
	root.SetFlagErrorFunc(explainFlag)
	root.PersistentFlags().StringVar(&c.configPath, "config", "", "the config `FILE` (default "+config.DefaultPath+")")
	root.PersistentFlags().StringVarP(&c.output, "output", "o", "text", "`FORMAT` of the result: text or json")

	const (
		diffs   = "each file's diff"
		results = "every result, with a column for each GPU and port"
	)
	root.AddCommand(
		c.initConfig(),
		c.validate(),
		c.cloudInit(),
		c.withVerbose(c.plan(), diffs),
		c.withVerbose(c.join(), "each file's diff in a dry run, or else every result"),
		c.withVerbose(c.upgrade(), "every result once the daemon has finished"),
		c.withVerbose(c.leave(), diffs+" in a dry run"),
		c.run(),
		c.reload(),
		c.withVerbose(c.status(), "the timeline and "+results),
		c.withVerbose(c.check(), results),
		c.diag(),
		c.bundle(),
		c.explain(),
		c.ack(),
		c.pause(),
		c.mig(),
		c.gate(),
		c.stopped(),
	)
	return root
}

// exitStatus prints the command's error, unless its output has done so, and returns the status for it.
func (c *cli) exitStatus(cmd *cobra.Command, err error) int {
	mistakes, isBadConfig := errors.AsType[config.Mistakes](err)
	_, isBadUsage := errors.AsType[usageError](err)
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errShown):
		return exitFailed
	case errors.Is(err, errNoVerdict):
		return exitNoVerdict
	case isBadConfig:
		fmt.Fprintln(os.Stderr, err)
		if c.output == "json" {
			_ = printJSON(map[string]config.Mistakes{"errors": mistakes}) // standard error has them too
		}
		return exitBadUsage
	case isBadUsage || !c.parsed:
		fmt.Fprintf(os.Stderr, "okenode: %s\nSee `%s --help`.\n", result.Redact(err.Error()), cmd.CommandPath())
		return exitBadUsage
	}
	fmt.Fprintln(os.Stderr, "okenode:", result.Redact(err.Error()))
	return exitFailed
}
