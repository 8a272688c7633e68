package oke

import (
	"maps"
	"slices"
	"strings"

	"okenode/probes/host"
)

// hardwareLabelsVariable, in the flags' file, keeps the hardware's labels as they were at the join, so that the
// flags do not change whenever the driver is unavailable.
const hardwareLabelsVariable = "OKENODE_FOUND_LABELS"

// Registered returns the hardware's labels that kubelet registers with.
func Registered(h *host.Host) map[string]string {
	return ParsePairs(host.Pairs(h.Text(flagsPath))[hardwareLabelsVariable])
}

// Pairs returns labels as key=value, sorted by key.
func Pairs(labels map[string]string) (pairs []string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return pairs
}

// ParsePairs reads a comma-separated list of key=value.
func ParsePairs(list string) map[string]string {
	return host.Pairs(strings.ReplaceAll(list, ",", "\n"))
}
