package storage

import (
	"context"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

var initramfsDueFile = state.Of[state.Marker](state.InitramfsDue)

const (
	// adoptedDevice names an adopted array that mdadm.conf has no name for.
	adoptedDevice = "/dev/md/adopted"
)

var (
	// arrayEntry includes continuation lines, which start with white space and may come after comments and empty lines.
	arrayEntry = regexp.MustCompile(`(?im)^ARR(AY?)?([ \t].*)?$((\n[ \t]*(#.*)?)*\n[ \t]+[^ \t\n#].*)*\n?`)
	comment    = regexp.MustCompile(`(?m)(^|[ \t])#.*`)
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

func mdadmConfPath(h *host.Host) string {
	if h.Exists("/etc/mdadm") {
		return "/etc/mdadm/mdadm.conf"
	}
	return "/etc/mdadm.conf"
}

// uncommented is an entry's words, on one line.
func uncommented(entry string) string {
	return strings.Join(strings.Fields(comment.ReplaceAllString(entry, "")), " ")
}

// dropEntries keeps every byte of the rest.
func dropEntries(conf string, drop func(entry string) bool) string {
	return arrayEntry.ReplaceAllStringFunc(conf, func(entry string) string {
		if drop(uncommented(entry)) {
			return ""
		}
		return entry
	})
}

func isFor(entry, arrayUUID string) bool {
	return strings.Contains(separators.Replace(strings.ToLower(entry)), separators.Replace(arrayUUID))
}

// arrayName returns the device that mdadm.conf gives an array, or "".
func arrayName(h *host.Host, arrayUUID string) string {
	for _, entry := range arrayEntry.FindAllString(h.Text(mdadmConfPath(h)), -1) {
		entry = uncommented(entry)
		if words := strings.Fields(entry); isFor(entry, arrayUUID) && len(words) > 1 && strings.HasPrefix(words[1], "/dev/") {
			return words[1]
		}
	}
	return ""
}

// planMdadmConf leaves one entry for the array, without a list of devices: their names move between boots.
func planMdadmConf(h *host.Host, plan *step.Plan, a *array) error {
	id, name := a.record.UUID, newDevice
	if a.record.Adopted { // Without a name, mdadm goes on choosing the one that /etc/fstab may rely on.
		name = arrayName(h, id)
	}
	want, kept := strings.TrimSpace("ARRAY "+name)+" UUID="+mdUUID(id)+"\n", false
	drop := func(entry string) bool {
		if !isFor(entry, id) {
			return !a.record.Adopted && ourName.MatchString(entry)
		}
		sound := entry == strings.TrimSpace(want) || a.record.Adopted && !listsDevices.MatchString(entry)
		keep := sound && !kept
		kept = kept || keep
		return !keep
	}
	return editMdadmConf(h, plan, step.File{Why: "one entry for the array, by UUID"}, drop, func() string {
		if kept {
			return ""
		}
		return want
	})
}

var listsDevices = regexp.MustCompile(`(?i)\sdevices=`)

// retireArrays drops the entries of arrays that are about to be wiped.
func retireArrays(h *host.Host, plan *step.Plan, ids []string) error {
	drop := func(entry string) bool {
		return slices.ContainsFunc(ids, func(id string) bool { return isFor(entry, id) })
	}
	return editMdadmConf(h, plan, step.File{Why: "retire the old array", Lasting: true}, drop, func() string { return "" })
}

// editMdadmConf drops entries, and then appends what more returns.
func editMdadmConf(h *host.Host, plan *step.Plan, conf step.File, drop func(entry string) bool, more func() string) error {
	conf.Path = mdadmConfPath(h)
	old, err := h.Read(conf.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	conf.Content = dropEntries(string(old), drop)
	corrected := conf.Content != string(old)
	if entry := more(); entry != "" {
		if conf.Content != "" && !strings.HasSuffix(conf.Content, "\n") {
			conf.Content += "\n"
		}
		conf.Content += entry
	}
	// An array assembles without an entry, so only a wrong one is worth touching the boot path for.
	rebuild := []string{"update-initramfs", "-u"}
	if h.Program(rebuild[0]) == "" {
		rebuild = []string{"dracut", "--force"}
	}
	corrected = corrected && h.Program(rebuild[0]) != ""
	if corrected && !h.Exists(initramfsDueFile.Path) {
		plan.Add(result.Safe, "note that the initramfs is due", step.Storing(initramfsDueFile, host.V1))
	}
	if _, err := plan.Ensure(h, conf); err != nil {
		return err
	}
	if corrected || h.Exists(initramfsDueFile.Path) {
		plan.Add(result.Safe, "rebuild the initramfs, which has the old entry", func(ctx context.Context, m *step.Machine) error {
			if _, err := m.RunJob(ctx, step.Job{Step: "storage", Argv: rebuild, Timeout: 15 * time.Minute}); err != nil {
				return err
			}
			return m.Remove(initramfsDueFile.Path)
		})
	}
	return nil
}
