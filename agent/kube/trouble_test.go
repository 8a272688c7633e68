package kube

import (
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"okenode/probes/cluster"
	"okenode/probes/httplimit"
)

// standIn returns a client of a server that only has the handler.
func standIn(t *testing.T, handler http.HandlerFunc) *client {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	c, err := connect(cluster.Credential{Node: "a", Server: server.URL, CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}, cluster.Settings{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.close)
	return c
}

func TestAnEndlessReplyIsCutOff(t *testing.T) {
	c := standIn(t, func(w http.ResponseWriter, _ *http.Request) {
		for chunk := make([]byte, 1<<20); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	if _, _, err := c.node(t.Context()); !errors.Is(err, httplimit.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestAClockOutsideTheServersCertificateIsNamed(t *testing.T) {
	for _, year := range []int{1960, 2200} {
		c := standIn(t, http.NotFound)
		c.rest.Client.Transport.(httplimit.Transport).RoundTripper.(*http.Transport).TLSClientConfig.Time = func() time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) }
		if _, _, err := c.node(t.Context()); explain(err).Reason != "ClockSkew" {
			t.Errorf("in %d: %+v", year, explain(err))
		}
	}
}

func TestTheHeartbeatIsDueAtOnceAfterAClockJump(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, jump := range []time.Duration{time.Hour, -time.Hour} {
			node := written(0)
			node.Status.Conditions[0].LastHeartbeatTime.Time = time.Now().Add(-jump)
			if left := untilHeartbeat(node); left > 0 {
				t.Errorf("after a jump of %v it waits %v", jump, left)
			}
		}
	})
}
