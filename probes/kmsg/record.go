package kmsg

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// maxLine is twice what the kernel can write. The rest of a longer line is dropped.
const maxLine = 16 << 10

// record is a line of the kernel log.
type record struct {
	// numbered is set for /dev/kmsg's own form, which alone has a sequence number.
	numbered bool
	sequence uint64
	// at is the time since boot, and stamp is the time as the line gives it.
	at    time.Duration
	stamp string
	// user is set for a line that a program wrote, which proves nothing.
	user bool
	text string
}

// parseRecord reads /dev/kmsg's form: priority,sequence,microseconds,flags;text.
func parseRecord(line string) (record, bool) {
	header, text, found := strings.Cut(line, ";")
	fields := strings.SplitN(header, ",", 4)
	if !found || len(fields) < 4 {
		return record{}, false
	}
	var numbers [3]uint64
	for i := range numbers {
		var err error
		if numbers[i], err = strconv.ParseUint(fields[i], 10, 53); err != nil {
			return record{}, false
		}
	}
	return record{numbered: true, user: numbers[0]>>3 != 0, sequence: numbers[1], at: time.Duration(numbers[2]) * time.Microsecond, text: strings.TrimSpace(text)}, true
}

var (
	priority = regexp.MustCompile(`^(?:<(\d+)>|(\w+) *:\w+ *: )`)
	// The first ": " ends the sender, so another program's line cannot pass for the kernel's.
	syslog  = regexp.MustCompile(`^(?:((?:[^:]|:\S)*?) \S+ )?kernel: `)
	bracket = regexp.MustCompile(`^(?:\[ *([\w :.+<>-]*\d[\w :.+<>-]*)\]|(\d{4}-\d\d-\d\dT\S+))(?:\[ *[TC]\d+\])? *`)
)

// textParser reads a saved log: /dev/kmsg, dmesg with any stamps, journalctl or syslog.
type textParser struct {
	// start is the driver's message about a lost GPU, which these break into three lines.
	start string
	left  int
}

func (p *textParser) parse(line string) record {
	line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
	if r, ok := parseRecord(line); ok {
		r.stamp = strconv.FormatFloat(r.at.Seconds(), 'f', 6, 64)
		return r
	}
	var r record
	if m := priority.FindStringSubmatch(line); m != nil {
		number, _ := strconv.Atoi(m[1])
		r.user, line = number>>3 != 0 || m[2] != "" && m[2] != "kern", line[len(m[0]):]
	}
	if m := syslog.FindStringSubmatch(line); m != nil {
		r.stamp, line = strings.Trim(m[1], "[] "), line[len(m[0]):]
	}
	if m := bracket.FindStringSubmatch(line); m != nil {
		if line = line[len(m[0]):]; r.stamp == "" {
			r.stamp = m[1] + m[2]
		}
	}
	r.at, _ = time.ParseDuration(r.stamp + "s")
	r.text = strings.TrimSpace(line)
	if strings.HasPrefix(r.text, "NVRM: The NVIDIA GPU ") && !strings.Contains(r.text, "fallen off") {
		p.start, p.left = r.text, 2
	} else if p.left--; p.left >= 0 && strings.Contains(r.text, "fallen off the bus and is not responding") {
		r.text = p.start + " " + r.text
	}
	return r
}

// lines splits what is written to it into lines, in bounded memory.
type lines struct {
	each    func(string)
	partial []byte
}

func (l *lines) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		l.partial = append(l.partial, line[:min(len(line), maxLine-len(l.partial))]...)
		if line[len(line)-1] == '\n' {
			l.flush()
		}
	}
	return len(data), nil
}

func (l *lines) flush() {
	if len(l.partial) > 0 {
		l.each(string(l.partial))
	}
	l.partial = l.partial[:0]
}
