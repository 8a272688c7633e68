package oke

import (
	"maps"
	"slices"
	"strings"

	"okenode/probes/host"
)

// foundVariable keeps the hardware's labels as they were at the join, so that the flags do not
// change whenever the driver is away.
const foundVariable = "OKENODE_FOUND_LABELS"

// Registered returns the hardware's labels that kubelet registers with.
func Registered(h *host.Host) map[string]string {
	return ParsePairs(host.Pairs(h.Text(flagsPath))[foundVariable])
}

// Pairs returns labels as key=value, in order.
func Pairs(labels map[string]string) (pairs []string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return pairs
}

// ParsePairs reads such pairs with commas between them.
func ParsePairs(list string) map[string]string {
	return host.Pairs(strings.ReplaceAll(list, ",", "\n"))
}
