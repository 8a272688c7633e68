// Package httplimit bounds the replies that client-go and Oracle's SDK would read whole.
package httplimit

import (
	"errors"
	"fmt"
	"io"
	"net/http"
)

// ErrTooLarge ends the body of a reply that passes its limit.
var ErrTooLarge = errors.New("the reply is larger than the limit")

// Transport gives each reply a limit.
type Transport struct {
	http.RoundTripper
	MiB int
}

// RoundTrip returns a reply whose body fails once it has passed the limit.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = &body{ReadCloser: response.Body, mib: t.MiB}
	}
	return response, err
}

type body struct {
	io.ReadCloser
	mib, read int
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read += n
	if b.read > b.mib<<20 {
		return 0, fmt.Errorf("%w of %d MiB", ErrTooLarge, b.mib)
	}
	return n, err
}
