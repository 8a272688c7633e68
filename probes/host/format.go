package host

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

const (
	// RecordingName is the file of a bundle that holds its version, and every answer that is not a file of its own.
	RecordingName = "bundle.json"
	// recordingVersion 1 had English questions for keys; see migrate.go.
	recordingVersion = 2
	// maxRecorded bounds all of a recording's answers and files.
	maxRecorded = 64 << 20
	// maxRecordingFile leaves room for what JSON adds to maxRecorded.
	maxRecordingFile = 2 * maxRecorded
)

// header starts the file RecordingName.
type header struct {
	Versioned
	Taken time.Time `json:"taken"`
	// FilesOnly is set if what was recorded was itself only a tree.
	FilesOnly bool `json:"partial,omitempty"`
}

// key is what an answer is stored under.
type key struct {
	Query   string `json:"query"`
	Subject string `json:"subject,omitempty"`
}

func (k key) String() string { return strings.TrimSpace(k.Query + " " + k.Subject) }

func (k key) compare(other key) int {
	return cmp.Or(strings.Compare(k.Query, other.Query), strings.Compare(k.Subject, other.Subject))
}

// answer is one line of the file RecordingName.
type answer struct {
	key
	Value json.RawMessage `json:"value,omitempty"`
	Error *failure        `json:"error,omitempty"`
}

// decode fills value, and reports whether the answer fits its type.
func (a *answer) decode(value any) bool {
	return len(a.Value) == 0 || json.Unmarshal(a.Value, value) == nil
}

// encodeRecording gives each answer a line, for grep and diff.
func encodeRecording(head header, answers []answer) []byte {
	lines := make([]string, len(answers))
	for i, a := range answers {
		line, _ := json.Marshal(a) // its value is valid JSON
		lines[i] = string(line)
	}
	start, _ := json.Marshal(head) // the time is our own, and so in range
	return fmt.Appendf(nil, "%s,\"answers\":[\n%s\n]}\n", start[:len(start)-1], strings.Join(lines, ",\n"))
}

// readRecording reads a bundle of this format version or an earlier one.
func readRecording(root string) (header, map[key]*answer, error) {
	name := filepath.Join(root, RecordingName)
	data, err := ReadFile(name, maxRecordingFile)
	if err != nil {
		return header{}, nil, err
	}
	var stored struct {
		header
		Answers []struct {
			answer
			// Question is the key in version 1.
			Question string `json:"question"`
		} `json:"answers"`
	}
	text, err := DecodeText(data) // a person may have edited it
	if err == nil {
		err = json.Unmarshal([]byte(text), &stored)
	}
	if stored.Version > recordingVersion {
		return header{}, nil, fmt.Errorf("%s has format version %d; read it with the newer okenode that wrote it",
			name, stored.Version)
	}
	if err == nil && stored.Version < 1 {
		err = errors.New("it has no version")
	}
	if err != nil {
		return header{}, nil, fmt.Errorf("%s is damaged (%w); unpack the bundle again", name, err)
	}
	answers := map[key]*answer{}
	for _, line := range stored.Answers {
		if stored.Version == 1 {
			line.key = migrateQuestion(line.Question)
		}
		answers[line.key] = &line.answer
	}
	return stored.header, answers, nil
}
