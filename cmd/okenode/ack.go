package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"okenode/agent/config"
	"okenode/agent/service"
	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/kmsg"
	"okenode/probes/result"
)

func (c *cli) ack() *cobra.Command {
	var note string
	cmd := &cobra.Command{
		Use:     "ack [CODE | CHECK | DEVICE]...",
		Short:   "Mark faults from the kernel log as repaired: all of them, or those that match every word",
		Example: "  okenode ack\n  okenode ack 79 0000:0f:00.0 --note 'replaced under ticket 4711'",
		RunE: func(cmd *cobra.Command, words []string) error {
			h, cfg, err := c.resolve(cmd.Context(), config.ForAck)
			if err != nil {
				return err
			}
			if os.Geteuid() != 0 {
				return errNotRoot
			}
			ack, err := acknowledge(h, cfg.Checks.Health.Log, words, note)
			if err != nil {
				return err
			}
			return c.showAck(ack)
		},
	}
	cmd.Flags().StringVar(&note, "note", "", "`TEXT` for the record, such as a ticket's number")
	return cmd
}

const maxAckNote = 200

// acknowledge closes the open faults that match every word, and has the daemon run its checks again.
func acknowledge(h *host.Host, settings kmsg.Settings, words []string, note string) (kmsg.Ack, error) {
	ack := kmsg.Ack{
		By:     operator(),
		At:     time.Now().UTC().Truncate(time.Second),
		Note:   result.Plain(note, maxAckNote),
		Faults: []kmsg.Entry{},
	}
	acks, err := kmsg.AcksFile.Load(h)
	if err != nil {
		return ack, err
	}
	open, err := (&kmsg.Log{Host: h, Settings: settings}).Open(acks)
	if err != nil {
		return ack, err
	}
	var unmatched []string
	for _, fault := range open {
		if slices.ContainsFunc(words, func(word string) bool { return !fault.Matches(word) }) {
			unmatched = append(unmatched, fault.Title())
		} else {
			ack.Faults = append(ack.Faults, fault)
		}
	}
	if len(ack.Faults) == 0 && len(words) > 0 {
		return ack, fmt.Errorf("nothing that is open matches %q. Open: %s",
			strings.Join(words, " "), cmp.Or(strings.Join(unmatched, "; "), "nothing"))
	}
	if len(ack.Faults) == 0 {
		return ack, nil
	}
	if err := kmsg.AcksFile.Save(&step.Machine{Host: h}, acks.With(ack)); err != nil {
		return ack, err
	}
	service.Recheck(h)
	return ack, nil
}

func (c *cli) showAck(ack kmsg.Ack) error {
	if c.output == "json" {
		return printJSON(ack)
	}
	for _, e := range ack.Faults {
		fmt.Println("Acknowledged:", e.Headline())
	}
	if len(ack.Faults) == 0 {
		fmt.Println("The kernel log has no open fault. Any other check clears by itself once its device is healthy.")
	}
	return nil
}
