package httplimit

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestAReplyMayFillTheLimitAndNoMore(t *testing.T) {
	for size, want := range map[int]error{1 << 20: nil, 1<<20 + 1: ErrTooLarge} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size)) }))
		defer server.Close()
		response, err := (&http.Client{Transport: Transport{RoundTripper: server.Client().Transport, MiB: 1}}).Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if _, err := io.ReadAll(response.Body); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", size, err, want)
		}
	}
}
