package kmsg

import (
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
	return record{
		numbered: true,
		user:     fromUserSpace(numbers[0]),
		sequence: numbers[1],
		at:       time.Duration(numbers[2]) * time.Microsecond,
		text:     strings.TrimSpace(text),
	}, true
}

// fromUserSpace reads a syslog priority: the bits above the level are the facility, and the kernel's is 0.
func fromUserSpace(priority uint64) bool { return priority>>3 != 0 }

var (
	priority = regexp.MustCompile(`^(?:<(\d+)>|(\w+) *:\w+ *: )`)
	// The first ": " ends the sender, so another program's line cannot pass for the kernel's.
	syslog   = regexp.MustCompile(`^((?:[^:]|:\S)*? )?kernel: `)
	hostname = regexp.MustCompile(` [^ :\]]+ $`)
	colour   = regexp.MustCompile(`\x1b\[[0-9;]*[mK]`)
	bracket  = regexp.MustCompile(`^(?:\[ *([^\]]*\d[^\]]*)\]|(\d{4}-\d\d-\d\dT\S+))(?: ?\[ *[TC]\d+\])? *`)
)

// textParser reads a saved log: /dev/kmsg, dmesg with any stamps, journalctl or syslog.
type textParser struct {
	// lostGPU is the start of the driver's message about a lost GPU, which these tools break into three lines.
	// Its end may come within linesLeft.
	lostGPU   record
	linesLeft int
}

func (p *textParser) parse(line string) record {
	line = strings.TrimSpace(strings.TrimLeft(line, "\ufeff\x00")) // a crash leaves zero bytes in a log
	if strings.Contains(line, "\x1b") {
		line = colour.ReplaceAllString(line, "")
	}
	if r, ok := parseRecord(line); ok {
		r.stamp = strconv.FormatFloat(r.at.Seconds(), 'f', 6, 64)
		return r
	}
	return p.joinLostGPU(parseText(line))
}

// parseText strips the priority, the sender and the time from a line.
func parseText(line string) record {
	var r record
	if m := priority.FindStringSubmatch(line); m != nil {
		number, _ := strconv.Atoi(m[1]) // 0 where the facility is given by name
		facility := m[2]
		namedOtherFacility := facility != "" && facility != "kern"
		r.user = fromUserSpace(uint64(number)) || namedOtherFacility
		line = line[len(m[0]):]
	}
	if m := syslog.FindStringSubmatch(line); m != nil {
		r.stamp = strings.Trim(hostname.ReplaceAllString(m[1], ""), "[] ")
		line = line[len(m[0]):]
	}
	if m := bracket.FindStringSubmatch(line); m != nil {
		if r.stamp == "" {
			r.stamp = m[1] + m[2]
		}
		line = line[len(m[0]):]
	}
	if !strings.HasPrefix(r.stamp, "+") { // that is the time since the line before
		r.at, _ = time.ParseDuration(r.stamp + "s") // 0 for a time of day
	}
	r.text = strings.TrimSpace(line)
	return r
}

// joinLostGPU returns r, or the whole message about a lost GPU if r is its last line.
func (p *textParser) joinLostGPU(r record) record {
	if strings.HasPrefix(r.text, "NVRM: The NVIDIA GPU ") && !strings.Contains(r.text, "fallen off") {
		p.lostGPU, p.linesLeft = r, 2
		return r
	}
	if p.linesLeft == 0 {
		return r
	}
	p.linesLeft--
	if !strings.Contains(r.text, "fallen off the bus and is not responding") {
		return r
	}
	p.lostGPU.text += " " + r.text
	p.linesLeft = 0
	return p.lostGPU
}

// lines splits what is written to it at LF, CRLF or CR, in bounded memory.
type lines struct {
	each    func(string)
	partial []byte
	afterCR bool
}

func (l *lines) Write(data []byte) (int, error) {
	for _, b := range data {
		isLineEnd := b == '\n' || b == '\r'
		switch {
		case isLineEnd && l.afterCR: // the line has ended already
		case isLineEnd:
			l.each(string(l.partial))
			l.partial = l.partial[:0]
		case len(l.partial) < maxLine:
			l.partial = append(l.partial, b)
		}
		l.afterCR = b == '\r'
	}
	return len(data), nil
}

func (l *lines) flush() {
	if len(l.partial) > 0 {
		l.each(string(l.partial))
	}
	l.partial = l.partial[:0]
}
