// Package output writes the plugin's results for a person, and holds the types of its JSON.
package output

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"okenode/agent/fleet"
	"okenode/probes/result"
)

// Style is how text is to look.
type Style struct{ Colour, Wide bool }

// The terminal's codes for colours.
const (
	red       = 31
	green     = 32
	yellow    = 33
	ownColour = 39
)

const stateHeading = "STATE"

// paint gives every cell of a column, the heading too, codes of the same length, as tabwriter counts them.
func (st Style) paint(state fleet.State) string {
	if !st.Colour {
		return string(state)
	}
	colour := red
	switch state {
	case stateHeading, fleet.Unmanaged:
		colour = ownColour
	case fleet.Ready:
		colour = green
	case fleet.Cordoned, fleet.NotOffering, fleet.Starting, fleet.Held, fleet.Stopped, fleet.Unknown:
		colour = yellow
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", colour, state)
}

func (st Style) shorten(text string, limit int) string {
	if st.Wide {
		return text
	}
	return result.Shorten(text, limit)
}

// age is 0s for a time in the future, as after a clock step or from a machine whose clock is ahead.
func age(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return duration.HumanDuration(max(0, time.Since(t)))
}

type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...string) {
	for i := range cells {
		cells[i] = cmp.Or(cells[i], "-")
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}

// Explain returns an error as one printable line, with its remedy if it has one.
func Explain(err error) string {
	text := fleet.Clean(err.Error())
	if remedy := result.In(err).Remedy; remedy != "" {
		return strings.TrimSuffix(text, ".") + ". " + fleet.Clean(remedy)
	}
	return text
}
