package metrics

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// This file writes Prometheus's text format. client_golang would, but it links protobuf's reflection, which costs
// every node 2 MiB of resident memory. The tests read the output with Prometheus's own parser.

const contentType = "text/plain; version=0.0.4; charset=utf-8"

var escapeLabel = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// series gathers the samples of one scrape. The daemon renders hundreds each minute, so it allocates little for each.
type series struct {
	node    string
	samples []sample
}

// sample has its labels as they are written.
type sample struct {
	name, labels string
	value        float64
}

type label struct{ name, value string }

// add takes the labels as name, value, name, value.
func (s *series) add(name string, value float64, namesAndValues ...string) {
	// Every series has the node's name, which a textfile's scrape would not add.
	labels := append(make([]label, 0, 8), label{"node", s.node})
	for pair := range slices.Chunk(namesAndValues, 2) {
		labels = append(labels, label{pair[0], pair[1]})
	}
	slices.SortFunc(labels, func(a, b label) int { return strings.Compare(a.name, b.name) })

	written := make([]byte, 0, 256)
	for i, l := range labels {
		if i > 0 {
			written = append(written, ',')
		}
		written = appendAll(written, l.name, `="`, escapeLabel.Replace(strings.ToValidUTF8(l.value, "")), `"`)
	}
	s.samples = append(s.samples, sample{name, string(written), value})
}

func (s *series) text() []byte {
	order := func(a, b sample) int {
		return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.labels, b.labels))
	}
	slices.SortStableFunc(s.samples, order)
	// Two devices can have one name, and a series that came twice would cost the whole textfile.
	samples := slices.CompactFunc(s.samples, func(a, b sample) bool { return order(a, b) == 0 })

	const usualLineLength = 128
	out := make([]byte, 0, len(samples)*usualLineLength)
	for i, each := range samples {
		if isFirstOfMetric := i == 0 || each.name != samples[i-1].name; isFirstOfMetric {
			out = appendHeader(out, each.name)
		}
		out = appendAll(out, "okenode_", each.name, "{", each.labels, "} ")
		out = append(strconv.AppendFloat(out, each.value, 'g', -1, 64), '\n')
	}
	return out
}

func appendHeader(out []byte, name string) []byte {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	return fmt.Appendf(out, "# HELP okenode_%s %s\n# TYPE okenode_%[1]s %[3]s\n", name, help[name], kind)
}

func appendAll(out []byte, texts ...string) []byte {
	for _, text := range texts {
		out = append(out, text...)
	}
	return out
}
