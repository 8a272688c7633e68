package output

import (
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"okenode/agent/fleet/budget"
	"okenode/agent/fleet/hostlist"
)

// PrintBudget leads with whatever keeps work from starting.
func PrintBudget(w io.Writer, s budget.Status, now time.Time) error {
	t := newTable(w)
	if s.Pause != nil {
		fmt.Fprintf(t, "PAUSED: %s.\n", s.Pause)
	}
	if s.Storm != nil {
		fmt.Fprintf(t, "STORM: %s. No repair starts. %s\n", s.Storm.Message, s.Storm.Ends)
	}
	limit := "the default, " + budget.DefaultLimit + ", which a command's --max-unavailable can raise"
	if s.SiteLimit != "" {
		limit = "the site's, " + s.SiteLimit
	}
	fmt.Fprintf(t, "%d of %d slots are in use, for a fleet of %d. The limit is %s.\n",
		len(s.Slots), s.Limit, s.Nodes, limit)
	if len(s.Slots) > 0 {
		fmt.Fprintln(t, "\nCOMMAND\tBY\tSLOTS\tFOR\tNODES")
	}
	for _, h := range s.Holdings() {
		nodes := hostlist.Fold(h.Nodes)
		if h.LeftOver {
			nodes += ": left out by a command that no longer runs; run it again"
		}
		fmt.Fprintf(t, "%s\t%s\t%d\t%s\t%s\n", h.Command, h.By, len(h.Nodes),
			duration.HumanDuration(max(0, now.Sub(h.Since))), nodes)
	}
	if len(s.Out) > 0 {
		fmt.Fprintf(t, "\nOut of service for other causes: %s.\n", hostlist.Fold(s.Out))
	}
	return t.Flush()
}
