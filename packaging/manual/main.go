// Command manual prints a man page: a program's, made from its --help, or the config's, made from the JSON schema.
// It is a program of its own so that okenode links no formatter.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manual PROGRAM | SCHEMA.json")
		os.Exit(2)
	}
	var p page
	write := p.program
	if filepath.Ext(os.Args[1]) == ".json" {
		write = p.config
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
	fmt.Print(p.String())
}

// page is roff text.
type page struct{ strings.Builder }

// The apostrophe is escaped since it starts a request too, and would be curled in an example.
var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, `"`, `\(dq`, "~", `\(ti`)

func (p *page) request(name string, args ...string) {
	p.WriteString("." + name)
	for _, arg := range args {
		p.WriteString(` "` + roff.Replace(arg) + `"`)
	}
	p.WriteString("\n")
}

// text starts each line with a zero-width character, so that roff does not take a leading dot for a request.
func (p *page) text(text string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" {
			p.request("PP")
		} else {
			p.WriteString(`\&` + roff.Replace(line) + "\n")
		}
	}
}

func (p *page) item(name, text string) {
	p.request("TP")
	p.request("B", name)
	p.text(text)
}

func (p *page) start(name, section, summary string) {
	seconds, _ := strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64) // make sets it
	date := time.Unix(seconds, 0).UTC().Format(time.DateOnly)
	fmt.Fprintf(p, ".TH %s %s %s \"okenode %s\"\n", strings.ToUpper(name), section, date, os.Getenv("VERSION"))
	// Flags, paths and keys must not be hyphenated.
	p.WriteString(".nh\n.ad l\n")
	p.request("SH", "NAME")
	p.WriteString(roff.Replace(name+" - "+summary) + "\n")
}
