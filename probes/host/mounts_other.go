//go:build !linux

package host

import (
	"errors"
	"io"

	"github.com/moby/sys/mountinfo"
)

// parseMounts lets the plugin, which reads no mount table, be built for a Mac.
func parseMounts(io.Reader, mountinfo.FilterFunc) ([]*mountinfo.Info, error) {
	return nil, errors.ErrUnsupported
}
