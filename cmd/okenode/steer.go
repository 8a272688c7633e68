package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"okenode/agent/service"
	"okenode/bootstrap/step"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/kmsg"
	"okenode/probes/result"
)

const (
	defaultPause = 30 * time.Minute
	maxPause     = 24 * time.Hour
	// childWait is above the default time limit of a look through NVML.
	childWait = 45 * time.Second
)

var errNotRoot = errors.New("only root can do that; run it with sudo")

func operator() string {
	return result.Plain(cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER"), "root"), 40)
}

func (c *cli) ack() *cobra.Command {
	var note string
	cmd := &cobra.Command{
		Use: "ack [CODE | CHECK | DEVICE]...", Short: "Declare faults from the kernel log dealt with; all of them, or those that match every word",
		Example: "  okenode ack\n  okenode ack 79 0000:0f:00.0 --note 'replaced under ticket 4711'",
		RunE: func(_ *cobra.Command, words []string) error {
			h, cfg, err := c.load()
			if err != nil {
				return err
			} else if os.Geteuid() != 0 {
				return errNotRoot
			}
			acks, err := kmsg.AcksFile.Load(h)
			if err != nil {
				return err
			}
			open, err := (&kmsg.Log{Host: h, Settings: cfg.Checks.Health.Log}).Open(acks)
			if err != nil {
				return err
			}
			ack := kmsg.Ack{By: operator(), At: time.Now().UTC().Truncate(time.Second), Note: result.Plain(note, 200), Faults: []kmsg.Entry{}}
			var others []string
			for _, e := range open {
				if slices.ContainsFunc(words, func(w string) bool { return !e.Matches(w) }) {
					others = append(others, e.Title())
				} else {
					ack.Faults = append(ack.Faults, e)
				}
			}
			if len(ack.Faults) == 0 && len(words) > 0 {
				return fmt.Errorf("nothing that is open matches %q. Open: %s", strings.Join(words, " "), cmp.Or(strings.Join(others, "; "), "nothing"))
			} else if len(ack.Faults) > 0 {
				if err := kmsg.AcksFile.Save(&step.Machine{Host: h}, acks.With(ack)); err != nil {
					return err
				}
				service.Recheck(h)
			}
			return c.showAck(ack)
		},
	}
	cmd.Flags().StringVar(&note, "note", "", "`TEXT` for the record, such as a ticket's number")
	return cmd
}

func (c *cli) showAck(ack kmsg.Ack) error {
	if c.output == "json" {
		return printJSON(ack)
	}
	for _, e := range ack.Faults {
		fmt.Println("Acknowledged:", e.Headline())
	}
	if len(ack.Faults) == 0 {
		fmt.Println("The kernel log has no open fault. Any other check clears by itself once its device is well.")
	}
	return nil
}

func (c *cli) pause() *cobra.Command {
	var end bool
	cmd := &cobra.Command{
		Use: "pause [DURATION]", Short: "Keep okenode away from the GPUs for a reset or a new driver; 30m unless told, 24h at most", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			length := defaultPause
			if end {
				length = 0
			}
			if len(args) == 1 {
				if length, err = time.ParseDuration(strings.ToLower(args[0])); err != nil || length < 0 || length > maxPause || end {
					return usageError{fmt.Errorf("give a length of time up to 24h, such as 45m, or else --end; not %.40q", args[0])}
				}
			}
			if os.Geteuid() != 0 {
				return errNotRoot
			}
			h := host.Live()
			pause := gpu.NewPause(h, length, operator())
			if err := gpu.PauseFile.Save(&step.Machine{Host: h}, pause); err != nil {
				return err
			}
			service.Recheck(h)
			if length > 0 {
				if err := awaitChild(cmd.Context(), h); err != nil {
					return err
				}
			}
			switch {
			case c.output == "json":
				return printJSON(pause)
			case length == 0:
				fmt.Println("GPU probing goes on.")
			default:
				fmt.Printf("GPU probing is paused until %s, or `okenode pause --end`. The kernel log is still read.\n", pause.Until.Local().Format(time.DateTime))
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&end, "end", false, "end the pause now")
	return cmd
}

// awaitChild returns once no look holds the GPUs, so that a reset can follow at once.
func awaitChild(ctx context.Context, h *host.Host) error {
	ctx, cancel := context.WithTimeout(ctx, childWait)
	defer cancel()
	for path, holder := range map[string]string{
		gpu.LockPath:     "an earlier okenode-nvml is stuck in the driver; only a reboot ends it",
		gpu.SiteLockPath: "a site check has not ended; run `okenode pause` again to wait longer",
	} {
		lock, err := gpu.Lock(ctx, h, path, syscall.LOCK_EX)
		if err != nil {
			return errors.New("GPU probing is paused, but a reset may find the GPUs in use: " + holder)
		}
		for _, f := range lock {
			_ = f.Close() // nothing was written
		}
	}
	return nil
}
