package faultproxy

import (
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
)

type relayState int

const (
	relayOpen relayState = iota
	relayCut
	relayBlackHole
	relayClosed
)

// Relay passes TCP connections to a target until it is told to fail. It does
// not look inside them, so TLS runs end to end.
type Relay struct {
	target   string
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	state   relayState
	clients map[net.Conn]struct{}
}

// NewRelay starts a Relay to target, a host and port.
func NewRelay(target string) (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("relay to %s: %w", target, err)
	}
	r := &Relay{target: target, listener: listener, clients: map[net.Conn]struct{}{}}
	r.running.Go(r.accept)
	return r, nil
}

// NewRelayForTest starts a Relay that is closed when the test ends.
func NewRelayForTest(t testing.TB, target string) *Relay {
	t.Helper()
	r, err := NewRelay(target)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

// Addr returns the host and port that clients connect to.
func (r *Relay) Addr() string { return r.listener.Addr().String() }

// Cut closes every connection, and new ones at once: clients see errors.
func (r *Relay) Cut() { r.enter(relayCut) }

// BlackHole keeps connections open and discards their data: clients see silence.
func (r *Relay) BlackHole() { r.enter(relayBlackHole) }

// Heal lets new connections through. Those that were in a black hole are
// closed, so nothing sent during a partition arrives after it.
func (r *Relay) Heal() { r.enter(relayOpen) }

// Close stops the relay and drops its connections.
func (r *Relay) Close() {
	_ = r.listener.Close()
	r.enter(relayClosed)
	r.running.Wait()
}

func (r *Relay) enter(state relayState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state == state || r.state == relayClosed {
		return
	}
	r.state = state
	if state != relayBlackHole {
		for client := range r.clients {
			_ = client.Close()
		}
		clear(r.clients)
	}
}

func (r *Relay) accept() {
	for {
		client, err := r.listener.Accept()
		if err != nil {
			return
		}
		r.mu.Lock()
		if r.state == relayOpen || r.state == relayBlackHole {
			r.clients[client] = struct{}{}
			r.running.Go(func() { r.serve(client) })
		} else {
			_ = client.Close()
		}
		r.mu.Unlock()
	}
}

func (r *Relay) serve(client net.Conn) {
	defer func() {
		_ = client.Close()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.clients, client)
	}()
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	defer server.Close()
	r.running.Go(func() {
		_, _ = io.Copy(gate{r, client, client}, server)
		if r.passes(client) { // A black hole swallows the server's goodbye too.
			_ = client.Close()
		}
	})
	_, _ = io.Copy(gate{r, client, server}, client)
}

func (r *Relay) passes(client net.Conn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, live := r.clients[client]
	return live && r.state == relayOpen
}

// gate writes one direction of a client's connection while the relay is open.
type gate struct {
	relay  *Relay
	client net.Conn
	to     io.Writer
}

func (g gate) Write(data []byte) (int, error) {
	if !g.relay.passes(g.client) {
		return len(data), nil
	}
	return g.to.Write(data)
}
