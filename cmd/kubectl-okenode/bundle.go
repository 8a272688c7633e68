package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"okenode/agent/fleet"
	"okenode/agent/request"
	"okenode/cmd/kubectl-okenode/internal/call"
	"okenode/cmd/kubectl-okenode/internal/output"
	"okenode/probes/host"
)

type bundleCommand struct {
	*cli
	target    string
	timeout   time.Duration
	bugReport bool
}

// savedBundle is the command's JSON.
type savedBundle struct {
	host.Versioned
	Path  string   `json:"path"`
	Bytes int      `json:"bytes"`
	Gaps  []string `json:"gaps,omitempty"`
}

func (c *cli) bundle() *cobra.Command {
	const short = "Fetch one node's support bundle through the API server"
	b := &bundleCommand{cli: c}
	cmd := &cobra.Command{
		Use:   "bundle NODE",
		Short: short,
		Long: short + ".\nIt travels encrypted, is checked for completeness, " +
			"and is then removed from the node and the cluster.",
		Example: "  kubectl okenode bundle gpu007 --nvidia-bug-report\n" +
			"  kubectl okenode bundle gpu007 --file - | tar -xz",
		Args: oneNode("; name the file with --file"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if b.bugReport && !cmd.Flag("timeout").Changed {
				b.timeout = request.BugReportCollect
			}
			return b.run(cmd.Context(), args)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&b.target, "file", "f", ".", "the `FILE` to write, a directory, or - for standard output")
	flags.BoolVar(&b.bugReport, "nvidia-bug-report", false,
		"also run nvidia-bug-report.sh; --timeout is then 10m unless it is given")
	flags.DurationVar(&b.timeout, "timeout", request.DefaultCollect,
		"how long the node collects; what has not answered by then is left out")
	return cmd
}

func (b *bundleCommand) run(ctx context.Context, args []string) error {
	if b.timeout < time.Second || b.timeout > request.MaxCollect {
		return usagef("--timeout is %v; write 1s to 30m", b.timeout)
	}
	client, nodes, picked, err := b.connectAndPick(ctx, args)
	if err != nil {
		return err
	}
	if count := len(picked); count != 1 {
		return usagef("bundle takes one node, and this selects %d", count)
	}
	m := picked[0]
	out, err := b.create(m) // first, as collecting may take minutes
	if err != nil {
		return err
	}

	nodes.Follow(ctx)
	fmt.Fprintf(os.Stderr, "Asking %s for a bundle; it collects for %v at most.\n", m, b.timeout)
	caller := call.Caller{Nodes: client.CoreV1().Nodes(), View: nodes, By: whoAsks()}
	order := request.Bundle{Seconds: int(b.timeout.Seconds()), NVIDIABugReport: b.bugReport}
	fetched, err := caller.FetchBundle(ctx, client.CoreV1(), m, order)
	if err != nil && !m.DaemonIsUp() {
		err = fmt.Errorf("%w\n%s", err, m.ForLaptop("`okenode bundle -` on the machine writes one without a daemon"))
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%s: %w", m, err), discard(out))
	}
	return b.save(fetched, out)
}

// create replaces nothing, and follows no link.
func (b *bundleCommand) create(m fleet.Machine) (*os.File, error) {
	name := b.target
	if name == "-" {
		if isTerminal(os.Stdout) {
			return nil, usagef("standard output is a terminal; redirect it, or name a file")
		}
		return os.Stdout, nil
	}
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		node := m.Host()
		if !plainWord.MatchString(node) {
			node = "node"
		}
		name = filepath.Join(name, "okenode-bundle-"+node+time.Now().UTC().Format("-20060102T150405Z")+".tar.gz")
	}
	out, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, usagef("%s is there already; name another with --file", name)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the bundle: %w; name another place with --file", err)
	}
	return out, nil
}

func discard(out *os.File) error {
	if out == os.Stdout {
		return nil
	}
	_ = out.Close() // it may be closed already
	return os.Remove(out.Name())
}

func (b *bundleCommand) save(fetched call.Bundle, out *os.File) error {
	for _, gap := range fetched.Gaps {
		fmt.Fprintln(os.Stderr, "warning:", gap)
	}
	if fetched.NotRemoved != nil {
		fmt.Fprintln(os.Stderr, "warning: the bundle's encrypted parts may stay in the cluster for a while:",
			output.Explain(fetched.NotRemoved))
	}
	_, err := out.Write(fetched.Archive)
	if out == os.Stdout {
		return err
	}
	if err = cmp.Or(err, out.Close()); err != nil {
		return errors.Join(fmt.Errorf("cannot write the bundle: %w", err), discard(out))
	}
	if b.isText() {
		_, err = fmt.Println(out.Name())
		return err
	}
	saved := savedBundle{Versioned: host.V1, Path: out.Name(), Bytes: len(fetched.Archive), Gaps: fetched.Gaps}
	return printData(b.output, saved)
}
