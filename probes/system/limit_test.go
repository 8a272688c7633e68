package system

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAnAnswerIsReadOnlyUpToTheLimit(t *testing.T) {
	for size, fits := range map[int]bool{maxAnswer / 2: true, maxAnswer: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Padding", strings.Repeat("a", size)) }))
		if err := get(t.Context(), "tcp", server.Listener.Addr().String(), "/healthz"); (err == nil) != fits {
			t.Errorf("a header of %d bytes gives %v", size, err)
		}
		server.Close()
	}
}
