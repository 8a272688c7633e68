package kube

import (
	"fmt"
	"io"
	"net/http"
)

// maxReply is far above a full node's list of pods. A watch that passes it is begun anew.
const maxReply = 64 << 20

var errReplyTooLarge = fmt.Errorf("the API server's reply is larger than the limit of %d MiB", maxReply>>20)

// limited bounds each reply, which client-go would read whole.
type limited struct{ http.RoundTripper }

func (l limited) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = &limitedBody{ReadCloser: response.Body}
	}
	return response, err
}

type limitedBody struct {
	io.ReadCloser
	read int
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.read += n; b.read > maxReply {
		return 0, errReplyTooLarge
	}
	return n, err
}
