package lab

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Port is the guest's way to one service.
type Port struct {
	listener gate
	requests atomic.Int64
}

func openPort(socket string) (*Port, error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	return &Port{listener: gate{Listener: listener}}, nil
}

// Down takes the service away. Open connections end, and new ones end before
// their first byte: QEMU accepts for the service, so they cannot be refused.
func (p *Port) Down() { p.listener.shut(true) }

// Up brings the service back.
func (p *Port) Up() { p.listener.shut(false) }

// Requests counts the HTTP requests that a stand-in has received. The API server's are not counted.
func (p *Port) Requests() int { return int(p.requests.Load()) }

func (p *Port) close() {
	if p != nil {
		p.Down()
		hangUp(&p.listener)
	}
}

// serve answers with handler until the port is closed.
func (p *Port) serve(handler http.Handler, secure *tls.Config) {
	var listener net.Listener = &p.listener
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p.requests.Add(1)
			handler.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0), // Tests break handshakes on purpose.
	}
	_ = server.Serve(listener) // It returns when the listener closes.
}

// forward passes connections on to address until the port is closed.
func (p *Port) forward(address string) {
	for {
		guest, err := p.listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			hangUp(guest)
			continue
		}
		go relay(guest, server)
		go relay(server, guest)
	}
}

func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from) // However it ends, the other side learns of it by the hang-up.
	hangUp(to)
}

// hangUp closes a connection or listener that may be broken or closed already.
func hangUp(c io.Closer) { _ = c.Close() }

// gate is a listener that can drop its connections and turn new ones away.
type gate struct {
	net.Listener

	mu       sync.Mutex
	isShut   bool
	accepted []net.Conn
}

// Accept returns the next connection that comes while the gate is open.
func (g *gate) Accept() (net.Conn, error) {
	for {
		conn, err := g.Listener.Accept()
		if err != nil || g.admit(conn) {
			return conn, err
		}
		hangUp(conn)
	}
}

func (g *gate) admit(conn net.Conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.isShut {
		g.accepted = append(g.accepted, conn)
	}
	return !g.isShut
}

func (g *gate) shut(shut bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isShut = shut
	if shut {
		for _, conn := range g.accepted {
			hangUp(conn)
		}
		g.accepted = nil
	}
}
