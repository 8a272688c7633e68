package repos

import (
	"errors"
	"fmt"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// This file has what editing apt's sources and dnf's .repo files have in common.

const (
	// maxFile is the size limit on one file of sources. Ubuntu's and Oracle's own have a few KiB.
	maxFile = 256 << 10

	byteOrderMark = "\uFEFF"
)

// readSource returns "" for what apt and dnf skip too, such as a dangling link or a directory.
func readSource(h *host.Host, path string) (string, error) {
	data, err := h.ReadRegular(path, maxFile)
	if errors.Is(err, host.ErrTooLarge) {
		return "", tooLarge(path, fmt.Sprintf("%d KiB", maxFile>>10))
	}
	return string(data), err
}

func tooLarge(path, limit string) error {
	return result.Unknown.Because(result.ReasonCannotPlan, "%s is over the limit of %s", path, limit).
		Fix("Split it or move it away, or set steps.repos to off.").Err()
}

// disableEdit returns the rewritten file, in which the named sources have been disabled.
func disableEdit(path string, lines, names []string) step.File {
	return step.File{
		Path:    path,
		Content: strings.Join(lines, ""),
		Why:     "disable the retired or duplicate OKE source " + strings.Join(names, ", "),
	}
}

// replaceField puts text in place of a field's first line, and drops the lines that continue it.
func replaceField(lines []string, fieldLines []int, text string) {
	first := fieldLines[0]
	lines[first] = text + lineEnd(lines[first])
	for _, i := range fieldLines[1:] {
		lines[i] = ""
	}
}

func lineEnd(line string) string { return line[len(strings.TrimRight(line, "\r\n")):] }
