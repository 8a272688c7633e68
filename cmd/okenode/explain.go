package main

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/probes/host"
	"okenode/probes/kmsg"
	"okenode/probes/result"
)

var reasonLike = regexp.MustCompile(`^[A-Za-z]{1,64}$`)

func (c *cli) explain() *cobra.Command {
	return &cobra.Command{
		Use: "explain CODE | FILE", Short: "Say what an Xid means, or what a saved kernel log shows; works on any machine", Args: cobra.RangeArgs(1, 2),
		Example: "  okenode explain 79\n  okenode explain sxid 12028\n  okenode explain dmesg.txt\n  journalctl -k -b -1 | okenode explain -",
		RunE: func(cmd *cobra.Command, args []string) error {
			signal.Reset(os.Interrupt, syscall.SIGTERM) // a read from a pipe or a terminal heeds no context
			var settings kmsg.Settings
			if c.configPath != "" { // this machine's own config says nothing of another's log
				_, cfg, err := c.resolve(cmd.Context(), config.AsWritten)
				if err != nil {
					return err
				}
				settings = cfg.Checks.Health.Log
			}
			name := strings.Join(args, " ")
			var x kmsg.Explanation
			event, isCode := kmsg.Lookup(name)
			if isCode {
				x.Findings = []kmsg.Finding{settings.Describe(event)}
			} else if err := explainFile(name, settings, &x); errors.Is(err, fs.ErrNotExist) && reasonLike.MatchString(name) {
				return usageError{fmt.Errorf("%s is neither a file nor a reason of the kernel log, such as NVMeTimeout or Xid79. Any other reason comes with its remedy in `okenode status`, and is in the manual's remedies.md", name)}
			} else if err != nil {
				return usageError{fmt.Errorf("%w. Give a code such as 79, a reason of the kernel log such as NVMeTimeout, or a file with the output of dmesg or `journalctl -k`", err)}
			}
			if c.output == "json" {
				return printJSON(struct {
					host.Versioned
					kmsg.Explanation
				}{host.V1, x})
			}
			_, err := os.Stdout.WriteString(result.Printable(explanationText(x, isCode)))
			return err
		},
	}
}

func explainFile(name string, settings kmsg.Settings, x *kmsg.Explanation) (err error) {
	f := os.Stdin
	if name != "-" {
		if f, err = os.Open(name); err != nil {
			return err
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.Mode()&os.ModeDevice != 0 && name != os.DevNull && name != "/dev/stdin" {
			return fmt.Errorf("%s is a device, which never ends; use `dmesg | okenode explain -`", name)
		} else if err == nil && info.Size() > kmsg.MaxLog {
			return fmt.Errorf("%s is larger than the limit of %d GiB; split it", name, kmsg.MaxLog>>30)
		}
	}
	log := bufio.NewReader(f)
	if magic, _ := log.Peek(2); string(magic) == "\x1f\x8b" { // as logrotate leaves it
		unzipped, err := gzip.NewReader(log)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		log = bufio.NewReader(unzipped)
	}
	if *x, err = settings.Explain(log); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func explanationText(x kmsg.Explanation, isCode bool) string {
	var out strings.Builder
	row := func(name, text string) {
		if text != "" {
			fmt.Fprintf(&out, "  %-8s %s\n", name, text)
		}
	}
	for _, f := range x.Findings {
		fmt.Fprintln(&out, f.Title())
		row("Class", string(f.Class))
		if isCode {
			row("Note", kmsg.Caveat(f.Event))
		} else {
			row("GPU", f.UUID)
			row("Program", f.Process)
			row("Seen", strings.TrimSuffix(fmt.Sprintf("%s, first on line %d at %s", plural(f.Count, "time"), f.Line, f.First), " at "))
		}
		if row("Remedy", f.Remedy); !isCode {
			out.WriteString("\n")
		}
	}
	if !isCode && x.Lines == 0 {
		out.WriteString("The log is empty, so it shows nothing; dmesg and journalctl may need sudo.\n")
	} else if !isCode {
		fmt.Fprintf(&out, "%s in %s.\n", plural(len(x.Findings), "finding"), plural(x.Lines, "line"))
	}
	if x.FromUserSpace > 0 {
		fmt.Fprintf(&out, "Left out: %s that a program wrote, not the kernel.\n", plural(x.FromUserSpace, "line"))
	}
	if x.Unread > 0 {
		fmt.Fprintf(&out, "Not read: %s with an Xid, from another program or in a form that okenode does not know. Give the plain output of dmesg or `journalctl -k`.\n", plural(x.Unread, "line"))
	}
	if g := x.Garbled; g != nil {
		fmt.Fprintf(&out, "A fault may be missed in %s. Line %d %s.\n", plural(g.Count, "garbled line"), g.Line, g.Problem)
	}
	return out.String()
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
