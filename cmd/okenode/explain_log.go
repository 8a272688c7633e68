package main

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"strings"

	"okenode/probes/kmsg"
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
	log, err := decompressed(file)
	if err != nil {
		return kmsg.Explanation{}, fmt.Errorf("%s: %w", name, err)
	}
	explanation, err := settings.Explain(log)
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

// decompressed undoes gzip, in which logrotate leaves old logs.
func decompressed(file io.Reader) (io.Reader, error) {
	const gzipMagic = "\x1f\x8b"
	buffered := bufio.NewReader(file)
	start, _ := buffered.Peek(len(gzipMagic)) // the next read gives the same error
	if string(start) != gzipMagic {
		return buffered, nil
	}
	return gzip.NewReader(buffered)
}

// logText is the findings of a saved log, and what could not be read of it.
func logText(x kmsg.Explanation) string {
	var out explanationText
	for _, f := range x.Findings {
		seen := fmt.Sprintf("%s, first on line %d", plural(f.Count, "time"), f.Line)
		if f.First != "" {
			seen += " at " + f.First
		}
		out.line("%s", f.Title())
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
		out.line("%s in %s.", plural(len(x.Findings), "finding"), plural(x.Lines, "line"))
	}
	if x.FromUserSpace > 0 {
		out.line("Left out: %s that a program wrote, not the kernel.", plural(x.FromUserSpace, "line"))
	}
	if x.Unread > 0 {
		out.line("Not read: %s with an Xid, from another program or in a form that okenode does not know. "+
			"Give the plain output of dmesg or `journalctl -k`.", plural(x.Unread, "line"))
	}
	if g := x.Garbled; g != nil {
		out.line("A fault may be missed in %s. Line %d %s.", plural(g.Count, "garbled line"), g.Line, g.Problem)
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

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
