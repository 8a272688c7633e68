package main

import (
	"os"

	"github.com/spf13/cobra"

	"okenode/agent/report"
)

// withVerbose adds --verbose to a command that prints a report. shows says what the flag adds to its text.
func (c *cli) withVerbose(cmd *cobra.Command, shows string) *cobra.Command {
	cmd.Flags().BoolVarP(&c.verbose, "verbose", "v", false, "show "+shows+"; -o json always has everything")
	return cmd
}

// show prints a report as JSON or else as the given text, and fails if anything in it is failed or blocked.
func (c *cli) show(r report.Report, text string) error {
	var err error
	if c.output == "json" {
		err = printJSON(r)
	} else {
		_, err = os.Stdout.WriteString(text)
	}
	if err == nil && r.Bad() {
		return errShown
	}
	return err
}

func (c *cli) showStatus(r report.Report) error { return c.show(r, r.StatusText(c.verbose)) }

// applyDryRun is the next step after a dry run that has found nothing in the way.
const applyDryRun = "To go ahead, run the same command without --dry-run."

// showSteps prints the steps of leave or upgrade: their plan after a dry run, or else their outcome.
// done is the verdict if every step has passed.
func (c *cli) showSteps(r report.Report, dryRun bool, done string) error {
	if dryRun {
		return c.show(r, r.PlanText(c.verbose, applyDryRun))
	}
	return c.show(r, r.OutcomeText(done))
}

func printJSON[T any](value T) error { return report.WriteJSON(os.Stdout, value) }
