package main

import (
	"fmt"
	"os"
	"strings"

	"okenode/probes/host"
	"okenode/probes/kmsg"
	"okenode/probes/result"
)

// explainFile reads a saved kernel log, or standard input if name is "-".
func explainFile(name string, settings kmsg.Settings) (kmsg.Explanation, error) {
	file := os.Stdin
	if name != "-" {
		var err error
		if file, err = os.Open(name); err != nil {
			return kmsg.Explanation{}, err
		}
		defer file.Close()
		if err := checkLogEnds(file); err != nil {
			return kmsg.Explanation{}, err
		}
	}
	explanation, err := settings.Explain(file)
	if err != nil {
		return explanation, fmt.Errorf("%s: %w", name, err)
	}
	return explanation, nil
}

// checkLogEnds refuses a device, and a file above the limit.
func checkLogEnds(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	name := file.Name()
	isDevice := info.Mode()&os.ModeDevice != 0
	canEnd := name == os.DevNull || name == "/dev/stdin"
	if isDevice && !canEnd {
		return fmt.Errorf("%s is a device, which never ends; use `dmesg | okenode explain -`", name)
	}
	if info.Size() > kmsg.MaxLog {
		return fmt.Errorf("%s is larger than the limit of %d GiB; split it", name, kmsg.MaxLog>>30)
	}
	return nil
}

// logText is the findings of a saved log, and what could not be read of it.
func logText(x kmsg.Explanation) string {
	var out explanationText
	for _, f := range x.Findings {
		seen := fmt.Sprintf("%s, first on line %d", host.Count(f.Count, "time"), f.Line)
		if f.First != "" {
			seen += " at " + f.First
		}
		out.line("%s", f.Title())
		for _, quote := range f.Quotes {
			out.row("Line", quote)
		}
		out.row("From", f.Source)
		out.row("Class", string(f.Class))
		out.row("GPU", f.UUID)
		out.row("Program", f.Process)
		out.row("Seen", seen)
		out.row("Remedy", f.Remedy)
		out.line("")
	}
	if x.Lines == 0 {
		out.line("The log is empty, so it shows nothing; dmesg and journalctl may need sudo.")
	} else {
		out.line("%s in %s.", host.Count(len(x.Findings), "finding"), host.Count(x.Lines, "line"))
	}
	if x.FromUserSpace > 0 {
		out.line("Left out: %s that a program wrote, not the kernel.", host.Count(x.FromUserSpace, "line"))
	}
	if x.Unread > 0 {
		out.line("Not read: %s, the first on line %d: from another program, cut short, or in a form that "+
			"okenode does not know.", host.Count(x.Unread, "line"), x.FirstUnread)
	}
	if g := x.Garbled; g != nil {
		out.line("A fault may be missed in %s. Line %d %s.", host.Count(g.Count, "garbled line"), g.Line, g.Problem)
	}
	if x.Verdict == result.Unknown && x.Lines > 0 {
		out.line("The verdict is unknown. Save the log again, with `dmesg -x` or `journalctl -k -o json`.")
	} else if x.NoLevels && x.Lines > 0 {
		out.line("This log has no levels, so only known errors show. `dmesg -x` and `journalctl -k -o json` have them.")
	}
	return out.String()
}

// explanationText is headings with labelled rows below them.
type explanationText struct{ strings.Builder }

func (out *explanationText) line(format string, args ...any) { fmt.Fprintf(out, format+"\n", args...) }

// row writes nothing if there is no text.
func (out *explanationText) row(label, text string) {
	if text != "" {
		out.line("  %-8s %s", label, text)
	}
}
