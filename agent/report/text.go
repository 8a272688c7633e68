package report

import (
	"fmt"
	"io"
	"strings"
	"time"

	"okenode/probes/result"
)

// Print writes the report for a person, with the changes' diffs if asked.
func (r Report) Print(w io.Writer, diffs bool) error {
	var out strings.Builder
	if r.Phase != "" {
		fmt.Fprintf(&out, "Phase     %s\n", r.Phase)
		if machine := strings.Join(strings.Fields(r.Node+" "+r.Shape+" "+r.Instance), "  "); machine != "" {
			fmt.Fprintf(&out, "Machine   %s\n", machine)
		}
		heading := "Timeline"
		for i, e := range r.Timeline {
			fmt.Fprintf(&out, "%-9s %s  %s", heading, e.At.Local().Format(time.DateTime), e.Phase)
			if i+1 < len(r.Timeline) {
				fmt.Fprintf(&out, " for %v", r.Timeline[i+1].At.Sub(e.At).Round(time.Second))
			}
			out.WriteString("\n")
			heading = ""
		}
		if wait := time.Until(r.RetryAt); wait > 0 {
			fmt.Fprintf(&out, "Next try  in %v\n", wait.Round(time.Second))
		}
	}
	table(&out, "STEP", r.Steps, diffs)
	table(&out, "CHECK", r.Checks, diffs)
	_, err := io.WriteString(w, out.String())
	return err
}

func table(out *strings.Builder, heading string, results []result.Result, diffs bool) {
	if len(results) == 0 {
		return
	}
	if out.Len() > 0 {
		out.WriteString("\n")
	}
	row := func(name, state, text string) {
		out.WriteString(strings.TrimRight(fmt.Sprintf("%-13s %-8s %s", name, state, text), " ") + "\n")
	}
	row(heading, "STATE", "")
	for _, res := range results {
		text := res.Message
		if res.Reason != "" && res.State != result.Skipped && res.State != result.Pending {
			text = res.Reason + ": " + text
		} else if text == "" && len(res.Changes) > 0 {
			text = "to do:"
		}
		if res.Seconds > 0 {
			text += fmt.Sprintf(" (%.1fs)", res.Seconds)
		}
		row(res.Name, string(res.State), text)
		if res.Remedy != "" {
			row("", "", "Remedy: "+res.Remedy)
		}
		for _, c := range res.Changes {
			if !diffs {
				break
			}
			row("", "", fmt.Sprintf("- [%s] %s", c.Risk, c.Summary))
			for line := range strings.Lines(c.Diff) {
				if !strings.HasPrefix(line, "--- ") && !strings.HasPrefix(line, "+++ ") && !strings.HasPrefix(line, "@@") {
					row("", "", "    "+strings.TrimRight(line, "\r\n"))
				}
			}
		}
	}
}
