package result

import (
	"regexp"
	"slices"
	"strings"
)

var (
	flagName = regexp.MustCompile(`(?:^|[\s"'=])(--[A-Za-z][\w-]*|-[A-Za-z]\b)`)
	// plainValue matches a number with its unit, a switch, a path, or a list such as cpu=500m,memory=1Gi.
	plainValue = regexp.MustCompile(
		`^(?:(?:/[\w./-]*|(?:[\w./-]+[=<])?(?:true|false|[\d.]{1,7}[A-Za-z%]{0,2}))(?:,|$))*$`)
	// publicFlags take text that is no secret: it ends up on the Node, or names the cluster.
	publicFlags = []string{
		"--apiserver-host", "--apiserver-endpoint", "--ca", "--kubelet-ca-cert", "--root",
		"--node-labels", "--register-with-taints", "--hostname-override", "--node-ip", "--provider-id", "--cluster-dns",
		"--cgroup-driver", "--cloud-provider", "--cpu-manager-policy", "--memory-manager-policy",
		"--topology-manager-policy", "--topology-manager-scope", "--reserved-cpus", "--log-level",
	}
)

// RedactFlags hides the values of kubelet's or CRI-O's flags in text, except those that cannot be a secret.
func RedactFlags(text string) string {
	return ReplaceFlagValues(text, func(string) string { return Hidden })
}

// ReplaceFlagValues is RedactFlags with the caller's own placeholder. A value ends at the next flag or line.
func ReplaceFlagValues(text string, replace func(value string) string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		flags, copied := flagName.FindAllStringSubmatchIndex(line, -1), 0
		for i, flag := range flags {
			end := len(line)
			if i+1 < len(flags) {
				end = flags[i+1][2]
			}
			name, rest := line[flag[2]:flag[3]], strings.TrimLeft(line[flag[3]:end], "= \t\"'\\")
			value := strings.TrimRight(rest, " \t\r\n\"'\\")
			if slices.Contains(publicFlags, name) || plainValue.MatchString(value) {
				continue
			}
			start := end - len(rest)
			out.WriteString(line[copied:start] + replace(value))
			copied = start + len(value)
		}
		out.WriteString(line[copied:])
	}
	return out.String()
}

// minEchoed is the length below which a flag's value cannot be told from other words.
const minEchoed = 6

// RedactEchoes hides in a program's output the values that RedactFlags hides in its flags.
func RedactEchoes(output, flags string) string {
	ReplaceFlagValues(flags, func(value string) string {
		if len(value) >= minEchoed {
			output = strings.ReplaceAll(output, value, Hidden)
		}
		return value
	})
	return output
}
