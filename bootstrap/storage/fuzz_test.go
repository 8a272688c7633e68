package storage

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// FuzzFstab edits the entries that one entry leads to, and reads the file again.
func FuzzFstab(f *testing.F) {
	for _, text := range []string{
		"/dev/md0 /mnt/localdisk xfs defaults,noatime 0 2\n/mnt/localdisk/tmp /tmp none bind\nUUID=1 / ext4 defaults 0 1\n",
		"LABEL=my\\040disk\t/mnt\txfs\r\n# /dev/md0 /mnt xfs defaults\n/swap none swap sw",
		"\uFEFF /dev/md0 /mnt xfs defaults 0 0\n",
		"LABEL=a\u00a0b /mnt xfs defaults 0 0\n",
	} {
		f.Add(text, uint8(0))
	}
	f.Fuzz(func(t *testing.T, text string, pick uint8) {
		before, edited, retired := parseFstab(text), parseFstab(text), parseFstab(text)
		if before.text() != text {
			t.Fatalf("reading alone gives %q", before.text())
		} else if len(before.entries) == 0 {
			return
		}
		chosen := []fstabEntry{before.entries[int(pick)%len(before.entries)]}
		edited.addNofail(chosen)
		retired.commentOut(chosen)
		after, kept := parseFstab(edited.text()).entries, slices.DeleteFunc(slices.Clone(before.entries), func(e fstabEntry) bool { return e.dependsOn(chosen) })
		if got := parseFstab(retired.text()).entries; fmt.Sprint(got) != fmt.Sprint(kept) || len(after) != len(before.entries) {
			t.Fatalf("retiring gives %q, and nofail %q", retired.text(), edited.text())
		}
		for i, was := range before.entries {
			now, line := after[i], edited.lines[was.line]
			if !was.dependsOn(chosen) && line != before.lines[was.line] || was.dependsOn(chosen) && !now.optional() {
				t.Errorf("%q becomes %q", before.lines[was.line], line)
			}
			if now.options, was.options = mountOptions(now), mountOptions(was); fmt.Sprint(now) != fmt.Sprint(was) {
				t.Errorf("%q changes more than nofail", line)
			}
		}
	})
}

func mountOptions(e fstabEntry) []string {
	return slices.DeleteFunc(slices.Clone(e.options), func(o string) bool { return o == "nofail" || o == "defaults" })
}

// statements follows mdadm.conf(5), but for its quotes: a word at the start of a line begins one, and a word that starts with # ends the line.
func statements(conf string) (all []string) {
	for line := range strings.Lines(conf) {
		for i, word := range strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' }) {
			if word[0] == '#' {
				break
			} else if i == 0 && strings.HasPrefix(line, word) {
				all = append(all, word)
			} else {
				all[len(all)-1] += " " + word
			}
		}
	}
	return all
}

// FuzzMdadmConf drops one array's entries, and wants mdadm to read the rest as before.
func FuzzMdadmConf(f *testing.F) {
	id := mdUUID(oldArray)
	for _, text := range []string{
		otherEntry + oldEntry + "MAILADDR root",
		"arr /dev/md1\r\n\tuuid=" + id + "\r\n",
		otherEntry + "ARRAY /dev/md1 UUID=" + id + "\n# its disks\n\n  devices=/dev/nvme0n1\n",
		"ARRAY\n /dev/md1 UUID=" + id + "\nARRAY /dev/md2 UUID=1 # was " + id + "\n",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		conf := "HOMEHOST <system>\n" + text
		want := slices.DeleteFunc(statements(conf), func(s string) bool {
			keyword, _, _ := strings.Cut(s, " ")
			return len(keyword) >= 3 && strings.HasPrefix("array", strings.ToLower(keyword)) && isFor(s, oldArray)
		})
		if got := statements(dropEntries(conf, func(entry string) bool { return isFor(entry, oldArray) })); !slices.Equal(got, want) {
			t.Errorf("mdadm reads %q, want %q", got, want)
		}
	})
}
