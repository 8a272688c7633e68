package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"okenode/agent/fleet"
	"okenode/agent/request"
	"okenode/cmd/kubectl-okenode/internal/call"
	"okenode/cmd/kubectl-okenode/internal/output"
	"okenode/probes/host"
)

// This file has the commands that ask each node for one short thing.

const (
	askAtOnce = 64
	// answerWait is above what a pause waits for the probes.
	answerWait = 2 * time.Minute
)

func (c *cli) ack() *cobra.Command {
	var order request.Ack
	r := &rollCommand{cli: c, cmd: &cobra.Command{
		Use:   "ack [NODES]...",
		Short: "Mark the nodes' faults from the kernel log as repaired: all of them, or those that match",
		Example: "  kubectl okenode ack gpu007\n" +
			"  kubectl okenode ack gpu007 --match 79,0000:0f:00.0 --note 'replaced under ticket 4711'",
	}}
	r.addSelectionFlags()
	flags := r.cmd.Flags()
	flags.Func("match", "only the faults that match all these `WORDS`: codes, checks or devices, divided by commas",
		appendWords(&order.Words))
	flags.StringVar(&order.Note, "note", "", "`TEXT` for the record, such as a ticket's number")
	flags.BoolVarP(&r.yes, "yes", "y", false, "do not ask, even for several nodes")
	r.cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := order.Validate(); err != nil {
			return usageError{err}
		}
		if i := slices.IndexFunc(args, isNumber); i > 0 {
			return usagef("name the fault with --match, as in `ack NODES --match %s`", args[i])
		}
		if cmd.Flag("reason").Changed && len(order.Words) == 0 {
			return usagef("--reason only selects nodes, and their other faults would be closed too; " +
				"add --match, as in `ack --reason Xid79 --match 79`")
		}
		return r.askEach(cmd.Context(), args, order, "declares faults repaired without a test, and lets new pods in")
	}
	return r.cmd
}

func (c *cli) pause() *cobra.Command {
	var length time.Duration
	var end bool
	r := &rollCommand{cli: c, cmd: &cobra.Command{
		Use:     "pause [NODES]...",
		Short:   "Stop probing the nodes' GPUs, for a reset or a new driver",
		Example: "  kubectl okenode pause gpu007 --for 2h\n  kubectl okenode pause gpu007 --end",
	}}
	r.addSelectionFlags()
	r.cmd.Flags().DurationVar(&length, "for", request.DefaultPause, "the pause's `DURATION`, up to 24h")
	r.cmd.Flags().BoolVar(&end, "end", false, "end the pause now")
	r.cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask, even for several nodes")
	r.cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case slices.ContainsFunc(args, isDuration):
			return usagef("give the length with --for, as in `pause NODES --for 45m`")
		case end && cmd.Flag("for").Changed:
			return usagef("give either --for or --end")
		case length < time.Second || length > request.MaxPause:
			return usagef("--for is %v; write 1s to 24h", length)
		case end:
			return r.askEach(cmd.Context(), args, request.Pause{}, "")
		}
		order := request.Pause{Seconds: int(length.Seconds())}
		return r.askEach(cmd.Context(), args, order, fmt.Sprint("stops the GPU checks for ", length))
	}
	return r.cmd
}

func isNumber(word string) bool {
	_, err := strconv.ParseUint(word, 10, 16)
	return err == nil
}

func isDuration(word string) bool {
	length, err := time.ParseDuration(strings.ToLower(word))
	return err == nil && length != 0
}

// askEach needs consent for several nodes, unless effect is "".
func (r *rollCommand) askEach(ctx context.Context, args []string, order request.Args, effect string) error {
	wanted, unwanted, err := r.parseSelection(args)
	if err = cmp.Or(err, r.requireNodes(wanted)); err != nil {
		return err
	}
	client, nodes, picked, err := r.connectToSome(ctx, wanted, unwanted)
	if err != nil {
		return err
	}
	nodes.Follow(ctx)
	if needsConsent := len(picked) > 1 && effect != ""; needsConsent && !r.yes {
		fmt.Fprintf(os.Stderr, "On %d nodes, this %s.\n", len(picked), effect)
		if !confirmed(ctx) {
			return errors.New("nothing was changed; answer yes, or give --yes")
		}
	}
	caller := call.Caller{Nodes: client.CoreV1().Nodes(), View: nodes, By: whoAsks()}
	answers := output.Answers{Versioned: host.V1, Nodes: make([]output.Answer, len(picked))}
	var group errgroup.Group
	group.SetLimit(askAtOnce)
	for i, m := range picked {
		group.Go(func() error {
			answers.Nodes[i] = askOne(ctx, caller, m, order)
			return nil
		})
	}
	_ = group.Wait() // the answers have the errors
	return r.showAnswers(answers)
}

func askOne(ctx context.Context, caller call.Caller, m fleet.Machine, order request.Args) output.Answer {
	told := output.Answer{Name: m.Name, Host: m.Host()}
	if ctx.Err() != nil {
		told.Message = "it was not asked, as the command was interrupted"
		return told
	}
	asked, err := caller.Ask(ctx, m, order)
	if err != nil {
		told.Message = output.Explain(err)
		return told
	}
	answer, err := asked.AwaitEnd(ctx, answerWait)
	told.Reason, told.Message = answer.Reason, answer.Message
	if err = cmp.Or(err, call.Failure(answer)); err != nil {
		told.Message = output.Explain(err)
	}
	told.Done = err == nil
	if err := asked.Withdraw(ctx); err != nil {
		told.Message += "; " + output.Explain(err)
	}
	return told
}

func (c *cli) showAnswers(answers output.Answers) (err error) {
	if c.isText() {
		err = answers.Print(os.Stdout)
	} else {
		err = printData(c.output, answers)
	}
	if err == nil && slices.ContainsFunc(answers.Nodes, func(a output.Answer) bool { return !a.Done }) {
		return errShown
	}
	return err
}
