package chaos

import (
	"io"
	"net"
	"sync"
	"testing"
)

// link is a stretch of network that can hold back what clients send, and
// deliver it later. Unlike a partition, that leaves requests in flight.
type link struct {
	net.Listener
	// held is locked for as long as data is held back.
	held sync.RWMutex
}

func newLink(t *testing.T, target string) *link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	l := &link{Listener: listener}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(client, target)
		}
	}()
	return l
}

// carry returns when the client has closed its connection.
func (l *link) carry(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	_, _ = io.Copy(heldWriter{l, server}, client)
}

type heldWriter struct {
	link *link
	to   io.Writer
}

func (w heldWriter) Write(data []byte) (int, error) {
	w.link.held.RLock()
	defer w.link.held.RUnlock()
	return w.to.Write(data)
}
