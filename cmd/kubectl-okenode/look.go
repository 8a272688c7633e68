package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"okenode/cmd/kubectl-okenode/internal/fleet"
	"okenode/cmd/kubectl-okenode/internal/hostlist"
	"okenode/probes/host"
)

// refresh is how often a command that keeps running looks at the watched Nodes.
const refresh = time.Second

func needsPerson(m fleet.Machine) bool { return m.NeedsPerson }

func (c *cli) show(s fleet.Summary, heading string, listed func(fleet.Machine) bool) error {
	if c.isText() {
		return s.Print(os.Stdout, c.style(), heading, listed)
	}
	return printData(c.output, s)
}

func (c *cli) status() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use: "status [NODES]...", Short: "Sum up the fleet by state and reason, and list the nodes that need a person",
		RunE: func(cmd *cobra.Command, args []string) error {
			selection, err := c.selection(args)
			if err != nil {
				return err
			}
			_, view, err := c.connect(cmd.Context())
			if err != nil {
				return err
			} else if watch {
				return c.watch(cmd.Context(), view, selection)
			}
			s := fleet.Summarise(selection.Pick(view.Machines()))
			if err = c.show(s, "Need a person", needsPerson); err == nil && s.Count(needsPerson)+len(s.Missing) > 0 {
				return errShown
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show it again whenever a node's state changes")
	return cmd
}

// watch redraws a terminal. Anywhere else it adds to what it has written.
func (c *cli) watch(ctx context.Context, view *fleet.View, selection fleet.Selection) error {
	c.follow(ctx, view)
	redraw := c.isText() && isTerminal(os.Stdout)
	for last, ok := "-", true; ok; ok = host.Sleep(ctx, refresh) {
		s, trouble := fleet.Summarise(selection.Pick(view.Machines())), view.Trouble()
		var gist strings.Builder
		for _, m := range s.Nodes {
			fmt.Fprintln(&gist, m.Name, m.Why(), m.Cordon, m.NeedsPerson)
		}
		if fmt.Fprint(&gist, trouble != nil); redraw { // the ages
			fmt.Fprint(&gist, time.Now().Minute())
		}
		if gist.String() == last {
			continue
		}
		switch last = gist.String(); {
		case redraw:
			fmt.Print("\x1b[H\x1b[2J", time.Now().Format(time.DateTime), "\n")
		case c.isText():
			fmt.Println("---", time.Now().Format(time.DateTime))
		case c.output == "yaml":
			fmt.Println("---")
		}
		if err := c.show(s, "Need a person", needsPerson); err != nil {
			return err
		} else if trouble != nil {
			fmt.Fprintln(os.Stderr, "warning: this may be out of date, as", trouble)
		}
	}
	return nil
}

func (c *cli) describe() *cobra.Command {
	return &cobra.Command{
		Use: "describe NODE", Short: "Show one node's timeline, GPUs, ports and remedies, with text for a support ticket", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			selection, err := c.selection(args)
			if err != nil {
				return err
			}
			_, view, err := c.connect(cmd.Context())
			if err != nil {
				return err
			}
			picked := selection.Pick(view.Machines())
			if err := unclear(picked); err != nil {
				return err
			} else if len(picked.Machines) != 1 {
				return usageError{fmt.Errorf("describe takes one node, and this selects %d; `status -o wide` lists several", len(picked.Machines))}
			}
			d := fleet.Describe(picked.Machines[0])
			if c.isText() {
				return d.Print(os.Stdout, c.style())
			}
			return printData(c.output, d)
		},
	}
}

// unclear is for a command that must not guess.
func unclear(p fleet.Picked) error {
	if len(p.Missing) > 0 {
		return fmt.Errorf("no node, host or display name is %s; `kubectl okenode status -o wide` lists them, and --compartment adds those without a Node", hostlist.Fold(p.Missing))
	} else if len(p.Ambiguous) > 0 {
		return fmt.Errorf("several machines are called %s; name the Node or the instance's OCID", hostlist.Fold(p.Ambiguous))
	}
	return nil
}

func (c *cli) wait() *cobra.Command {
	var count int
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "wait [NODES]...", Short: "Wait until the nodes, or --count of them, are healthy and take pods",
		Example: "  kubectl okenode wait --count 64 --timeout 45m\n  kubectl okenode wait 'gpu[001-064]'",
		RunE: func(cmd *cobra.Command, args []string) error {
			selection, err := c.selection(args)
			if err != nil {
				return err
			} else if count < 1 && cmd.Flag("count").Changed || timeout < 0 {
				return usageError{errors.New("--count must be 1 or more, and --timeout 0 or more")}
			} else if named := len(selection.Names); named > 0 && count > named {
				return usageError{fmt.Errorf("--count is %d, which is more than the %d named", count, named)}
			}
			_, view, err := c.connect(cmd.Context())
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			c.follow(ctx, view)
			return c.await(ctx, view, selection, count)
		},
	}
	cmd.Flags().IntVar(&count, "count", 0, "how many must be ready (default: all that are named or, without names, all that are there)")
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Minute, "when to give up, and say who is not ready and why; 0 looks once")
	return cmd
}

func (c *cli) await(ctx context.Context, view *fleet.View, selection fleet.Selection, count int) error {
	notReady := func(m fleet.Machine) bool { return m.State != fleet.Ready }
	for last := ""; ; host.Sleep(ctx, refresh) {
		picked := selection.Pick(view.Machines())
		if len(selection.Names) == 0 {
			picked.Machines = slices.DeleteFunc(picked.Machines, func(m fleet.Machine) bool { return m.State == fleet.Unmanaged })
		}
		s, want := fleet.Summarise(picked), count
		if count == 0 {
			want = max(1, len(s.Nodes)+len(s.Missing))
		}
		ready := len(s.Nodes) - s.Count(notReady)
		line := fmt.Sprintf("%d of %d ready", ready, want)
		for _, g := range s.Groups {
			if g.State != fleet.Ready {
				line += strings.TrimSpace(fmt.Sprintf(", %d %s %s", g.Count, g.State, g.Reason))
			}
		}
		if trouble := view.Trouble(); trouble != nil && ctx.Err() == nil { // the timeout ends the watch too
			line += "; " + trouble.Error()
		}
		if line != last {
			fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), line)
		}
		if last = line; ready >= want {
			return c.show(s, "Not ready", notReady)
		} else if ctx.Err() != nil {
			problem := fmt.Sprintf("gave up with %d of %d ready", ready, want)
			if absent := want - len(s.Nodes); absent > 0 && c.compartment == "" {
				problem += fmt.Sprintf("; %d have no Node, and --compartment shows the instances that have not joined", absent)
			}
			return errors.Join(c.show(s, "Not ready", notReady), errors.New(problem))
		}
	}
}
