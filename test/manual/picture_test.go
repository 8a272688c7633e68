package manual

import (
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"

	"okenode/probes/result"
)

// The README's picture is what the program prints, up to the lines for a ticket.
func TestThePictureIsCurrent(t *testing.T) {
	const line, columns, height = "check --root docs/standin-sick-h100", 132, 17
	out, _ := run(root, "okenode", strings.Fields(line)...)
	tables, _, found := strings.Cut(out, "\n\nFor a ticket")
	if !found {
		t.Fatal("the output has no fault:\n", out)
	}
	rows := strings.Split("$ okenode "+line+"\n"+tables, "\n")
	svg := fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="ui-monospace,Menlo,Consolas,DejaVu Sans Mono,monospace" font-size="12" fill="#d6dae0">
<rect width="100%%" height="100%%" rx="6" fill="#15181d"/>
`, columns*73/10+24, len(rows)*height+20)
	for i, row := range rows {
		colour := ""
		if state := regexp.MustCompile(`^(?:Cause +)?\S+ +(failed|warning) `).FindStringSubmatch(row); state != nil {
			colour = map[string]string{"failed": ` fill="#ff7b72"`, "warning": ` fill="#e3b341"`}[state[1]]
		}
		svg += fmt.Sprintf("<text x=\"12\" y=\"%d\" xml:space=\"preserve\"%s>%s</text>\n", 22+i*height, colour, html.EscapeString(result.Shorten(row, columns)))
	}
	generated(t, "docs/check.svg", svg+"</svg>\n")
}
