// Package joinservice is a stand-in for the service on an OKE cluster's port 12250.
//
// Its path and its 403 are the real one's. The rest of that protocol is not
// public, so the identity header and the reply are our own.
package joinservice

import (
	"io"
	"net/http"
	"sync/atomic"
)

// The protocol between the stand-ins.
const (
	Port           = "12250"
	Path           = "/workerNodeBootstrap"
	IdentityHeader = "X-Standin-Instance-Certificate"
)

// Service is the stand-in's http.Handler. It replies with a bare bootstrap token.
type Service struct {
	Token string
	// PolicyMissing refuses the node, as a tenancy without a CLUSTER_JOIN policy does.
	PolicyMissing atomic.Bool
	// WorthlessToken hands out a token that the API server does not know, so
	// that the bootstrap succeeds and no Node appears.
	WorthlessToken atomic.Bool
}

// ServeHTTP hands a token to an instance that shows its identity.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token := s.Token
	if s.WorthlessToken.Load() {
		token = "000000.0000000000000000"
	}
	switch {
	case r.Method != http.MethodGet || r.URL.Path != Path:
		http.NotFound(w, r)
	case r.Header.Get(IdentityHeader) == "":
		http.Error(w, "no instance identity", http.StatusUnauthorized)
	case s.PolicyMissing.Load():
		http.Error(w, "node not authorized", http.StatusForbidden)
	default:
		_, _ = io.WriteString(w, token) // The client may have left.
	}
}
