package storage

import (
	"context"
	"errors"
	"io/fs"
	"regexp"
	"strings"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
)

// initramfsDue exists from before an entry is corrected until the initramfs's copy is too.
const initramfsDue = host.StateDir + "/initramfs-due.json"

var (
	// arrayEntry includes continuation lines, which start with white space.
	arrayEntry = regexp.MustCompile(`(?im)^ARR(AY?)?[ \t].*(\n[ \t].*)*\n?`)
	ourName    = regexp.MustCompile(`(?i)(/dev/md/|\sname=)(\S*:)?` + label + `(\s|$)`)
	separators = strings.NewReplacer("-", "", ":", "", ".", "")
)

// mdUUID writes a UUID as mdadm does.
func mdUUID(id string) string {
	hex := separators.Replace(id)
	if len(hex) != 32 {
		return id
	}
	return hex[:8] + ":" + hex[8:16] + ":" + hex[16:24] + ":" + hex[24:]
}

// planMdadmConf leaves one entry for the array, by UUID alone: device names move between boots.
func planMdadmConf(h *host.Host, plan *step.Plan, arrayUUID string) error {
	conf := "/etc/mdadm.conf"
	if h.Exists("/etc/mdadm") {
		conf = "/etc/mdadm/mdadm.conf"
	}
	old, err := h.Read(conf)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	want := "ARRAY " + newDevice + " UUID=" + mdUUID(arrayUUID) + "\n"
	kept, corrected := false, false
	text := arrayEntry.ReplaceAllStringFunc(string(old), func(entry string) string {
		if !strings.Contains(separators.Replace(strings.ToLower(entry)), separators.Replace(arrayUUID)) && !ourName.MatchString(entry) {
			return entry
		}
		if !kept && strings.TrimSpace(entry) == strings.TrimSpace(want) {
			kept = true
			return entry
		}
		corrected = true
		return ""
	})
	if !kept {
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		text += want
	}
	// An array assembles without an entry, so only a wrong one is worth touching the boot path for.
	rebuild := []string{"update-initramfs", "-u"}
	if h.Program(rebuild[0]) == "" {
		rebuild = []string{"dracut", "--force"}
	}
	corrected = corrected && h.Program(rebuild[0]) != ""
	if corrected && !h.Exists(initramfsDue) {
		plan.Add(result.Safe, "note that the initramfs is due", func(_ context.Context, m *step.Machine) error { return step.Store(m, initramfsDue, host.V1) })
	}
	if _, err := plan.Ensure(h, step.File{Path: conf, Content: text, Why: "one entry for the array, by UUID"}); err != nil {
		return err
	}
	if corrected || h.Exists(initramfsDue) {
		plan.Add(result.Safe, "rebuild the initramfs, which has the old entry", func(ctx context.Context, m *step.Machine) error {
			if _, err := m.RunJob(ctx, step.Job{Step: "storage", Argv: rebuild, Timeout: 15 * time.Minute}); err != nil {
				return err
			}
			return m.Write(step.File{Path: initramfsDue})
		})
	}
	return nil
}
