package host

import (
	"bufio"
	"bytes"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// UTF8 takes UTF-16 with or without its mark, and drops UTF-8's. What cannot be decoded is replaced.
func UTF8(text *bufio.Reader) io.Reader {
	fallback := unicode.UTF8
	if start, _ := text.Peek(2); len(start) == 2 && start[0] != 0 && start[1] == 0 {
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	} else if len(start) == 2 && start[0] == 0 && start[1] != 0 {
		fallback = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return transform.NewReader(text, unicode.BOMOverride(fallback.NewDecoder()))
}

// ToUTF8 is UTF8 for what is in memory.
func ToUTF8(data []byte) []byte {
	text, _ := io.ReadAll(UTF8(bufio.NewReader(bytes.NewReader(data)))) // reading from memory cannot fail
	return text
}
