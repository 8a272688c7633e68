package hostsettings

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

const fstabPath = "/etc/fstab"

// swapState is the swap that is on, and fstab's lines for swap with their fields joined by one space.
type swapState struct {
	Areas          []swapArea `json:"areas,omitempty"`
	Lines          []string   `json:"lines,omitempty"`
	CommentedLines []string   `json:"commentedLines,omitempty"`
}

type swapArea struct {
	Path string `json:"path"`
	// Priority is negative where the kernel chose it.
	Priority int `json:"priority"`
}

func (s swapState) isOn(path string) bool {
	return slices.ContainsFunc(s.Areas, func(area swapArea) bool { return area.Path == path })
}

// hasLineFor reports whether fstab has a line for the same device or file, whatever its options.
func (s swapState) hasLineFor(line string) bool {
	return slices.ContainsFunc(s.Lines, func(other string) bool { return source(other) == source(line) })
}

// source returns the device or file at the start of a line of fstab or /proc/swaps.
func source(line string) string {
	return strings.ReplaceAll(strings.Fields(line)[0], `\040`, " ")
}

// parseSwapLine returns "" for a line of fstab that is not about swap.
func parseSwapLine(text string) (line string, commented bool) {
	text = strings.TrimSpace(text)
	fields := strings.Fields(strings.TrimLeft(text, "#"))
	if len(fields) < 3 || fields[2] != "swap" {
		return "", false
	}
	return strings.Join(fields, " "), strings.HasPrefix(text, "#")
}

func parseFstab(fstab string) swapState {
	var s swapState
	for text := range strings.Lines(fstab) {
		line, commented := parseSwapLine(text)
		if commented {
			s.CommentedLines = append(s.CommentedLines, line)
		} else if line != "" {
			s.Lines = append(s.Lines, line)
		}
	}
	return s
}

func readSwap(h *host.Host) (swapState, error) {
	fstab, err := readIfPresent(h, fstabPath)
	s := parseFstab(fstab)
	for line := range strings.Lines(h.Text("/proc/swaps")) {
		if strings.HasPrefix(line, "/") { // the first line is a header
			fields := strings.Fields(line)
			priority, _ := strconv.Atoi(fields[len(fields)-1]) // the kernel always prints a number
			s.Areas = append(s.Areas, swapArea{Path: source(line), Priority: priority})
		}
	}
	return s, err
}

// lostLines returns the lines that the join commented out or deleted.
func (r record) lostLines() []string {
	return slices.DeleteFunc(slices.Clone(r.Before.Swap.Lines), r.After.Swap.hasLineFor)
}

// lostAreas returns the swap that the join turned off.
func (r record) lostAreas() []swapArea {
	return slices.DeleteFunc(slices.Clone(r.Before.Swap.Areas), func(area swapArea) bool {
		return r.After.Swap.isOn(area.Path)
	})
}

func planSwap(ctx context.Context, h *host.Host, plan *step.Plan, r record, now swapState) {
	var givenUp []string
	for _, line := range r.Before.Swap.Lines {
		editedSince := slices.Contains(r.After.Swap.CommentedLines, line) && !slices.Contains(now.CommentedLines, line)
		switch {
		case now.hasLineFor(line):
		case r.After.Swap.hasLineFor(line):
			plan.Note("the swap line `%s` is not put back, as it was taken out of %s after the join", line, fstabPath)
		case editedSince:
			givenUp = append(givenUp, source(line))
			plan.Note("the swap line `%s` is not put back, as it has been edited in %s since the join", line, fstabPath)
		default:
			plan.Add(result.Safe, fmt.Sprintf("put the swap line for %s back in %s", source(line), fstabPath),
				func(_ context.Context, m *step.Machine) error { return enableLine(m, line) })
		}
	}
	for _, area := range r.lostAreas() {
		if now.isOn(area.Path) || slices.Contains(givenUp, area.Path) {
			continue
		}
		if !holdsSwap(ctx, h, area.Path) {
			plan.Note("swap on %s is not turned on again, as that is gone or holds something else now", area.Path)
			continue
		}
		argv := []string{"swapon", area.Path}
		if area.Priority >= 0 {
			argv = []string{"swapon", "--priority", strconv.Itoa(area.Priority), area.Path}
		}
		plan.Add(result.Safe, "turn on swap on "+area.Path, func(ctx context.Context, m *step.Machine) error {
			_, err := m.Run(ctx, argv...)
			return err
		})
	}
}

func holdsSwap(ctx context.Context, h *host.Host, path string) bool {
	kind, err := h.Run(ctx, "blkid", "--probe", "--output", "value", "--match-tag", "TYPE", path)
	return err == nil && strings.TrimSpace(kind) == "swap"
}

// enableLine uncomments a line of fstab, or adds it if it was deleted. Every other byte stays.
func enableLine(m *step.Machine, line string) error {
	fstab, err := readIfPresent(m.Host, fstabPath)
	if err != nil {
		return err
	}
	lines := slices.Collect(strings.Lines(fstab))
	for i, text := range lines {
		if found, _ := parseSwapLine(text); found == line {
			lines[i] = strings.TrimLeft(text, "# \t")
			return m.Write(step.File{Path: fstabPath, Content: strings.Join(lines, "")})
		}
	}
	if fstab != "" && !strings.HasSuffix(fstab, "\n") {
		fstab += "\n"
	}
	return m.Write(step.File{Path: fstabPath, Content: fstab + line + "\n"})
}

// commentOut disables fstab's lines for the same devices or files as the given ones.
func commentOut(m *step.Machine, unwanted []string) error {
	fstab, err := readIfPresent(m.Host, fstabPath)
	if err != nil {
		return err
	}
	var edited strings.Builder
	for text := range strings.Lines(fstab) {
		line, commented := parseSwapLine(text)
		isActiveSwapLine := line != "" && !commented
		if isActiveSwapLine && (swapState{Lines: unwanted}).hasLineFor(line) {
			edited.WriteString("#")
		}
		edited.WriteString(text)
	}
	if edited.String() == fstab {
		return nil
	}
	return m.Write(step.File{Path: fstabPath, Content: edited.String()})
}
