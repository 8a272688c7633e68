package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"okenode/probes/result"
)

// Print writes the report for a person, with the changes' diffs if asked.
func (r Report) Print(w io.Writer, diffs bool) error {
	text := r.Tables(diffs)
	for _, res := range r.Checks {
		if res.State.Bad() && res.Action != "" {
			text += "\nFor a ticket: " + r.Page(res) + "\n"
		}
	}
	if diffs {
		text += r.summary()
	}
	_, err := io.WriteString(w, result.Printable(text))
	return err
}

// summary ends a plan, as its diffs push what matters off the screen.
func (r Report) summary() string {
	risks, stuck := map[result.Risk]int{}, ""
	for _, res := range r.Steps {
		for _, c := range res.Changes {
			risks[c.Risk]++
		}
		if res.State.Bad() || res.State == result.Waiting || res.State == result.Unknown {
			stuck += "  " + result.OneLine(Describe(res)) + "\n"
		}
	}
	if stuck != "" {
		stuck = "In the way:\n" + stuck
	}
	if r.CordonNote != "" {
		stuck += "Cordon: " + r.CordonNote + ".\n"
	}
	return fmt.Sprintf("\nChanges: %d safe, %d disruptive, %d destructive. None was made.\n%s", risks[result.Safe], risks[result.Disruptive], risks[result.Destructive], stuck)
}

// Tables is the phase with its timeline, the steps and the checks.
func (r Report) Tables(diffs bool) string {
	var out strings.Builder
	if r.Phase != "" {
		fmt.Fprintf(&out, "Phase     %s\n", r.Phase)
		if machine := strings.Join(strings.Fields(r.Node+" "+r.Shape+" "+r.Instance), "  "); machine != "" {
			fmt.Fprintf(&out, "Machine   %s\n", machine)
		}
		if r.Phase == Held && len(r.Holds) > 0 {
			fmt.Fprintf(&out, "Held by   %s\n", r.Holds)
		}
		if r.CordonNote != "" {
			fmt.Fprintf(&out, "Cordon    %s\n", r.CordonNote)
		} else if r.Cordon == "" && (r.Phase == Held || r.Phase == Unhealthy) {
			out.WriteString("Cordon    off, so the node takes new pods\n")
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
	table(&out, "STEP", r.Steps, grid{}, diffs)
	others := r.Checks
	for _, g := range []grid{newGrid("gpu", r.GPUs), newGrid("rdma", r.Ports)} {
		if len(g.devices) > 0 {
			hasCells := func(res result.Result) bool { return res.About() == g.subject && res.Subject == "" } // a site's check names no device
			table(&out, g.heading, slices.DeleteFunc(slices.Clone(others), func(res result.Result) bool { return !hasCells(res) }), g, false)
			others = slices.DeleteFunc(slices.Clone(others), hasCells)
		}
	}
	table(&out, "CHECK", others, grid{}, false)
	if len(r.GPUs)+len(r.Ports) > 0 {
		out.WriteString("\n" + legend + "\n")
	}
	return result.Printable(out.String())
}

func table(out *strings.Builder, heading string, results []result.Result, g grid, diffs bool) {
	if len(results) == 0 {
		return
	}
	if out.Len() > 0 {
		out.WriteString("\n")
	}
	width := 16
	for _, res := range results {
		width = max(width, len(res.Name))
	}
	row := func(name, state, text string) {
		out.WriteString(strings.TrimRight(fmt.Sprintf("%-*s %-8s %s", width, name, state, result.OneLine(text)), " ") + "\n")
	}
	row(heading, "STATE", g.line(func(i int) string { return g.labels[i] }))
	for _, res := range results {
		text := res.Message
		if res.Reason != "" && res.State != result.Skipped && res.State != result.Pending && !res.BlockedByOtherCheck() {
			text = res.Reason + ": " + text
		} else if text == "" && len(res.Changes) > 0 {
			text = "to do:"
		}
		if res.Seconds > 0 {
			text += fmt.Sprintf(" (%.1fs)", res.Seconds)
		}
		cells := g.line(func(i int) string { return symbols[res.StateOf(g.devices[i].ID)] })
		switch {
		case cells == "" || res.State == result.Skipped:
			row(res.Name, string(res.State), text)
		case res.State == result.OK:
			row(res.Name, string(res.State), cells)
		case res.BlockedByOtherCheck():
			row(res.Name, string(res.State), cells+" "+text)
		default:
			row(res.Name, string(res.State), cells)
			row("", "", text)
		}
		if res.Remedy != "" {
			row("", "", "Remedy: "+res.Remedy)
		}
		for _, note := range res.Notes {
			row("", "", "Note: "+note)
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

// WriteJSON writes what a command prints under -o json.
func WriteJSON[T any](w io.Writer, value T) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(w, escapeControls(encoded.String()))
	return err
}

// escapeControls escapes what JSON allows in a string and a terminal would obey, such as U+009B.
func escapeControls(encoded string) string {
	var out strings.Builder
	for _, r := range encoded {
		if r == '\n' || unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
