package output

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"okenode/agent/fleet/drift"
	"okenode/probes/host"
)

// PrintDrift writes a table for each shape. Only a wide one names the nodes of the majority.
func PrintDrift(w io.Writer, found drift.Result, st Style) error {
	var out strings.Builder
	t := newTable(&out)
	for _, shape := range found.Shapes {
		fmt.Fprintf(t, "%s: %s\n", cmp.Or(shape.Shape, "Unknown shape"), host.Count(shape.Count, "node"))
		t.row("ITEM", "VERSION", "NODES", "STANDING", "NAMES")
		for _, item := range shape.Items {
			for _, value := range item.Values {
				standing, names := standingOf(value, shape.Count), st.shorten(value.Names, maxNames)
				isUsual := value.Value != "" && !value.Minority
				if isUsual && !st.Wide {
					names = ""
				}
				t.row(item.Name, value.Value, strconv.Itoa(value.Count), standing, names)
			}
		}
		fmt.Fprintln(t)
	}
	_ = t.Flush() // writing to a Builder cannot fail
	fmt.Fprintf(&out, "In the minority: %s.\n", host.Count(found.Minority, "node"))
	_, err := io.WriteString(w, out.String())
	return err
}

func standingOf(value drift.Value, ofShape int) string {
	switch {
	case value.Value == "":
		return "not known"
	case value.Minority:
		return "MINORITY"
	case value.Count == ofShape:
		return "all"
	}
	return "most"
}
