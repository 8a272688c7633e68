// Package state lists the JSON files that okenode stores, and reads and writes them.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"okenode/probes/host"
)

// Spec describes a stored file, whatever its Go type.
type Spec struct {
	Path string
	// Version is the file's own format version.
	Version int
	// Holds says what is in it, for the manual.
	Holds string
	// Essential is set if going on without the file could do harm. Its readers must handle damage.
	Essential bool
	// IfDamaged says what follows when the file cannot be read.
	IfDamaged string
}

// Writer stores a file at once. A step's Machine is one.
type Writer interface {
	WriteState(path string, data []byte) error
}

// Queue hands a file to the daemon, which stores it soon: a check never writes, and never waits for a disk.
// It is nil in a single `okenode check`, which stores nothing.
type Queue func(path string, data []byte)

// File is a stored file with its Go type.
type File[T any] struct {
	Spec
	setVersion func(*T)
}

// versioned is a pointer to a struct that embeds host.Versioned.
type versioned[T any] interface {
	*T
	SetVersion(int)
}

// Of gives a file its type.
func Of[T any, P versioned[T]](spec Spec) File[T] {
	return File[T]{Spec: spec, setVersion: func(value *T) { P(value).SetVersion(spec.Version) }}
}

// Marker is the content of a file of which only the presence counts.
type Marker = host.Versioned

// At returns the same format at another path.
func (f File[T]) At(path string) File[T] {
	f.Path = path
	return f
}

// Load reads the file. A missing file gives the zero value and no error.
func (f File[T]) Load(h *host.Host) (T, error) {
	var zero, stored T
	data, err := f.read(h)
	if err != nil || data == nil {
		return zero, err
	}
	if json.Unmarshal(data, &stored) != nil {
		return zero, f.damaged()
	}
	return stored, nil
}

// LoadOrZero reads the file, and treats a damaged one as missing: IfDamaged says what that costs.
// The daemon reports each damaged file when it starts.
func (f File[T]) LoadOrZero(h *host.Host) T {
	stored, _ := f.Load(h)
	return stored
}

// Save writes the file with its format version.
func (f File[T]) Save(w Writer, value T) error {
	f.setVersion(&value)
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return fmt.Errorf("cannot encode %s: %w", f.Path, err)
	}
	return w.WriteState(f.Path, append(data, '\n'))
}

// Enqueue is Save for a check.
func (f File[T]) Enqueue(queue Queue, value T) {
	if queue == nil {
		return
	}
	f.setVersion(&value)
	data, _ := json.Marshal(value) // our formats hold nothing that cannot be marshalled
	queue(f.Path, data)
}

// Verify returns an error if the file is there, and is not JSON of its format version.
func (s Spec) Verify(h *host.Host) error {
	_, err := s.read(h)
	return err
}

// read returns nil for a missing file.
func (s Spec) read(h *host.Host) ([]byte, error) {
	data, err := h.Read(s.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var header host.Versioned
	err = json.Unmarshal(data, &header)
	if header.Version > s.Version {
		return nil, fmt.Errorf("%s has format version %d; install the newer okenode that wrote it",
			s.Path, header.Version)
	}
	if err != nil || header.Version != s.Version {
		return nil, s.damaged()
	}
	return data, nil
}

func (s Spec) damaged() error {
	return fmt.Errorf("%s is damaged; remove it, and okenode reads what it needs from the machine", s.Path)
}
