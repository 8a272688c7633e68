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
	adoptedDevice    = "/dev/md/adopted"
	initramfsTimeout = 15 * time.Minute
)

var (
	// arrayEntry includes continuation lines, which start with white space and may follow comments and empty lines.
	arrayEntry     = regexp.MustCompile(`(?im)^ARR(AY?)?([ \t].*)?$((\n[ \t]*(#.*)?)*\n[ \t]+[^ \t\n#].*)*\n?`)
	confComment    = regexp.MustCompile(`(?m)(^|[ \t])#.*`)
	hasOurName     = regexp.MustCompile(`(?i)(/dev/md/|\sname=)(\S*:)?` + label + `(\s|$)`)
	listsDevices   = regexp.MustCompile(`(?i)\sdevices=`)
	uuidSeparators = strings.NewReplacer("-", "", ":", "", ".", "")
)

// mdUUID writes a UUID as mdadm does.
func mdUUID(id string) string {
	hex := uuidSeparators.Replace(id)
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

// normalised returns an entry's words on one line, without comments.
func normalised(entry string) string {
	return strings.Join(strings.Fields(confComment.ReplaceAllString(entry, "")), " ")
}

// dropEntries removes ARRAY entries, and keeps every byte of the rest.
func dropEntries(conf string, drop func(entry string) bool) string {
	return arrayEntry.ReplaceAllStringFunc(conf, func(entry string) string {
		if drop(normalised(entry)) {
			return ""
		}
		return entry
	})
}

// isFor reports whether an entry has the array's UUID, however that is punctuated.
func isFor(entry, arrayUUID string) bool {
	return strings.Contains(uuidSeparators.Replace(strings.ToLower(entry)), uuidSeparators.Replace(arrayUUID))
}

// deviceInMdadmConf returns the device path that mdadm.conf gives an array, or "".
func deviceInMdadmConf(h *host.Host, arrayUUID string) string {
	for _, entry := range arrayEntry.FindAllString(h.Text(mdadmConfPath(h)), -1) {
		entry = normalised(entry)
		words := strings.Fields(entry)
		namesDevice := len(words) > 1 && strings.HasPrefix(words[1], "/dev/")
		if namesDevice && isFor(entry, arrayUUID) {
			return words[1]
		}
	}
	return ""
}

// mdadmConfEdit is an edit of mdadm.conf.
type mdadmConfEdit struct {
	path, content string
	// dropped is set once an entry has been removed.
	dropped bool
}

func readMdadmConf(h *host.Host) (*mdadmConfEdit, error) {
	path := mdadmConfPath(h)
	content, err := h.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &mdadmConfEdit{path: path, content: string(content)}, nil
}

func (c *mdadmConfEdit) drop(unwanted func(entry string) bool) {
	if rest := dropEntries(c.content, unwanted); rest != c.content {
		c.content, c.dropped = rest, true
	}
}

func (c *mdadmConfEdit) add(entry string) {
	if c.content != "" && !strings.HasSuffix(c.content, "\n") {
		c.content += "\n"
	}
	c.content += entry + "\n"
}

// planMdadmConf leaves one entry for the array, without a list of devices: their names move between boots.
func planMdadmConf(h *host.Host, plan *step.Plan, a *array) error {
	adopted, device := a.record.Adopted, newDevice
	if adopted { // If it has no name, mdadm goes on choosing the one that /etc/fstab may rely on.
		device = deviceInMdadmConf(h, a.record.UUID)
	}
	wanted := strings.TrimSpace("ARRAY "+device) + " UUID=" + mdUUID(a.record.UUID)

	conf, err := readMdadmConf(h)
	if err != nil {
		return err
	}
	hasEntry := false
	conf.drop(func(entry string) bool {
		if !isFor(entry, a.record.UUID) {
			return !adopted && hasOurName.MatchString(entry) // that of an earlier array of ours
		}
		ownersEntryIsSound := adopted && !listsDevices.MatchString(entry)
		isSound := entry == wanted || ownersEntryIsSound
		if hasEntry || !isSound {
			return true
		}
		hasEntry = true
		return false
	})
	if !hasEntry {
		conf.add(wanted)
	}
	return conf.plan(h, plan, step.File{Why: "one entry for the array, by UUID"})
}

// planDropArrays removes the entries of arrays that are about to be wiped.
func planDropArrays(h *host.Host, plan *step.Plan, arrayUUIDs []string) error {
	conf, err := readMdadmConf(h)
	if err != nil {
		return err
	}
	conf.drop(func(entry string) bool {
		return slices.ContainsFunc(arrayUUIDs, func(id string) bool { return isFor(entry, id) })
	})
	return conf.plan(h, plan, step.File{Why: "remove the array that is about to be wiped", Lasting: true})
}

// plan writes the edit as file, whose path and content it fills in.
func (c *mdadmConfEdit) plan(h *host.Host, plan *step.Plan, file step.File) error {
	file.Path, file.Content = c.path, c.content
	rebuild := []string{"update-initramfs", "-u"}
	if h.Program(rebuild[0]) == "" {
		rebuild = []string{"dracut", "--force"}
	}
	// An array assembles without an entry, so only a wrong entry is worth touching the boot path for.
	needsRebuild := c.dropped && h.Program(rebuild[0]) != ""
	if needsRebuild && !h.Exists(initramfsDueFile.Path) {
		plan.Add(result.Safe, "record that the initramfs must be rebuilt",
			step.Storing(initramfsDueFile, state.Marker{}))
	}
	if _, err := plan.Ensure(h, file); err != nil {
		return err
	}
	if needsRebuild || h.Exists(initramfsDueFile.Path) {
		plan.Add(result.Safe, "rebuild the initramfs, which has the old entry",
			func(ctx context.Context, m *step.Machine) error {
				if err := runJobWithin(ctx, m, initramfsTimeout, rebuild); err != nil {
					return err
				}
				return m.Remove(initramfsDueFile.Path)
			})
	}
	return nil
}
