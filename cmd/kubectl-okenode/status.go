package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"okenode/agent/fleet"
	"okenode/agent/fleet/budget"
	"okenode/agent/fleet/hostlist"
	"okenode/agent/fleet/ledger"
	"okenode/agent/fleet/view"
	"okenode/cmd/kubectl-okenode/internal/output"
	"okenode/probes/host"
)

const (
	// refresh is how often a command that keeps running reads the cached Nodes.
	refresh = time.Second
	// budgetPatience bounds the one request that status can do without.
	budgetPatience = 3 * time.Second

	clearScreen = "\x1b[H\x1b[2J"
)

func needsPerson(m fleet.Machine) bool { return m.NeedsPerson }

func (c *cli) show(s output.Summary, heading string, listed func(fleet.Machine) bool) error {
	if c.isText() {
		return s.Print(os.Stdout, c.style(), heading, listed)
	}
	return printData(c.output, s)
}

func (c *cli) showStatus(s output.Summary) error { return c.show(s, "Need a person", needsPerson) }

// summarise reads the serial console only of a machine that would otherwise need a person for having no Node.
func summarise(ctx context.Context, known *consoles, picked fleet.Picked) output.Summary {
	known.explain(ctx, picked.Machines, needsPerson)
	return output.Summarise(picked)
}

func (c *cli) status() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:   "status [NODES]...",
		Short: "Sum up the fleet by state and reason, and list the nodes that need a person",
		RunE: func(cmd *cobra.Command, args []string) error {
			selection, err := c.selection(args)
			if err != nil {
				return err
			}
			client, nodes, err := c.connect(cmd.Context())
			if err != nil {
				return err
			}
			if watch {
				return c.watch(cmd.Context(), nodes, selection)
			}
			summary := summarise(cmd.Context(), &consoles{compute: &c.compute}, selection.Pick(nodes.Machines()))
			if err := c.showStatus(summary); err != nil {
				return err
			}
			if c.isText() && len(summary.Groups)+len(summary.Missing) == 0 {
				fmt.Fprintln(os.Stderr, "No Node is selected. --compartment adds the machines that have not joined.")
			}
			if c.isText() && summary.HasFaults() {
				halt := whyNoRepairStarts(cmd.Context(), ledger.New(client), nodes.Machines())
				if err := summary.PrintRepairAdvice(os.Stdout, halt); err != nil {
					return err
				}
			}
			if len(summary.Where(needsPerson)) > 0 || len(summary.Missing) > 0 {
				return errShown
			}
			return nil
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show it again whenever a node's state changes")
	return cmd
}

// whyNoRepairStarts names a pause or a storm. It is "" also if the budget cannot be read, as status needs only Nodes.
func whyNoRepairStarts(ctx context.Context, l *ledger.Ledger, machines []fleet.Machine) string {
	ctx, cancel := context.WithTimeout(ctx, budgetPatience)
	defer cancel()
	standing, err := budget.Look(ctx, l, machines)
	if err != nil {
		return ""
	}
	return standing.Halt(budget.Repair).Message
}

// watch redraws a terminal. Anywhere else it appends to what it has written.
func (c *cli) watch(ctx context.Context, nodes *view.View, selection fleet.Selection) error {
	c.follow(ctx, nodes)
	redraw := c.isText() && isTerminal(os.Stdout)
	shown, known := "", &consoles{compute: &c.compute}
	for {
		summary, problem := summarise(ctx, known, selection.Pick(nodes.Machines())), nodes.Problem()
		if current := fingerprint(summary, problem != nil, redraw); current != shown {
			shown = current
			c.printSeparator(redraw)
			if err := c.showStatus(summary); err != nil {
				return err
			}
			if problem != nil {
				fmt.Fprintln(os.Stderr, "warning: this may be out of date, as", problem)
			}
		}
		if !host.Sleep(ctx, refresh) {
			return nil
		}
	}
}

// fingerprint changes whenever the summary is worth showing again. On a terminal that is each minute, for the ages.
func fingerprint(s output.Summary, stale, redraw bool) string {
	var text strings.Builder
	fmt.Fprintln(&text, stale)
	for _, m := range s.Nodes {
		fmt.Fprintln(&text, m.Name, m.Why(), m.Cordon, m.NeedsPerson)
	}
	if redraw {
		fmt.Fprint(&text, time.Now().Minute())
	}
	return text.String()
}

func (c *cli) printSeparator(redraw bool) {
	now := time.Now().Format(time.DateTime)
	switch {
	case redraw:
		fmt.Println(clearScreen + now)
	case c.isText():
		fmt.Println("---", now)
	case c.output == "yaml":
		fmt.Println("---")
	}
}

func (c *cli) describe() *cobra.Command {
	return &cobra.Command{
		Use:   "describe NODE",
		Short: "Show one node's timeline, GPUs, ports and remedies, with text for a support ticket",
		Args:  oneNode(""),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, _, picked, err := c.connectAndPick(cmd.Context(), args)
			if err != nil {
				return err
			}
			if count := len(picked); count != 1 {
				return usagef("describe takes one node, and this selects %d; `status -o wide` lists several", count)
			}
			known := &consoles{compute: &c.compute}
			known.explain(cmd.Context(), picked, func(fleet.Machine) bool { return true })
			description := output.Describe(picked[0])
			if c.isText() {
				return description.Print(os.Stdout, c.style())
			}
			return printData(c.output, description)
		},
	}
}

// oneNode is for a command whose only argument is a node. hint says where a second one belongs.
func oneNode(hint string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 {
			return nil
		}
		return usagef("%s takes one node's name, as in `%s gpu007`%s", cmd.Name(), cmd.CommandPath(), hint)
	}
}

// checkNames fails for a name that matches no machine or several. It is for commands that must not guess.
func checkNames(p fleet.Picked) error {
	if len(p.Missing) > 0 {
		return fmt.Errorf("no node, host or display name is %s; `kubectl okenode status -o wide` lists them, "+
			"and --compartment adds those without a Node", hostlist.Fold(p.Missing))
	}
	if len(p.Ambiguous) > 0 {
		return fmt.Errorf("several machines are called %s; name the Node or the instance's OCID",
			hostlist.Fold(p.Ambiguous))
	}
	return nil
}
