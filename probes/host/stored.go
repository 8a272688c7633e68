package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
)

// Versioned starts every format that okenode stores.
type Versioned struct {
	Version int `json:"version"`
}

// V1 is the version of every stored format.
var V1 = Versioned{Version: 1}

// Load reads one of okenode's stored files. A missing file, like any error, gives the zero value.
func Load[T any](h *Host, p string) (T, error) {
	var zero, stored T
	data, err := h.Read(p)
	if errors.Is(err, fs.ErrNotExist) {
		return zero, nil
	} else if err != nil {
		return zero, err
	}
	var v Versioned
	err = errors.Join(json.Unmarshal(data, &v), json.Unmarshal(data, &stored))
	if v.Version > V1.Version {
		return zero, fmt.Errorf("%s has format version %d; install the newer okenode that wrote it", p, v.Version)
	}
	if err != nil || v != V1 {
		return zero, fmt.Errorf("%s is damaged; remove it, and okenode reads what it needs from the machine", p)
	}
	return stored, nil
}

// Keep hands one of okenode's stored files to the daemon, since a probe writes nothing itself.
// It is nil in a single look.
type Keep func(path string, data []byte)

// Save passes value to keep, if there is one.
func Save[T any](keep Keep, path string, value T) {
	if keep != nil {
		data, _ := json.Marshal(value) // our formats hold nothing that cannot be marshalled
		keep(path, data)
	}
}
