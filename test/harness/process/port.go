package process

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// Ports come from below the kernel's ephemeral range, where neither an outgoing
// connection nor a listener on port 0 can take one before its owner binds it.
const (
	firstPort = 20000
	portCount = 10000
)

// FreePort returns a free TCP port on 127.0.0.1. No other call, in this process
// or another, returns the same port while this process lives, so a server can
// also stop and come back on it.
func FreePort() (int, error) {
	var err error
	for range 200 {
		port := firstPort + rand.IntN(portCount)
		if err = reserve(port); err != nil {
			continue
		}
		if err = probe(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

// Addr returns the loopback address with the given port.
func Addr(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// reserve binds the UDP port of the same number and never closes it: a lock
// that all processes see, and that the kernel frees when its holder exits.
func reserve(port int) error { return bind(syscall.SOCK_DGRAM, port, true) }

// probe checks that nothing else uses the TCP port.
func probe(port int) error { return bind(syscall.SOCK_STREAM, port, false) }

func bind(socketType, port int, keep bool) error {
	// No child may be forked with a copy of the socket.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, socketType, 0)
	if err != nil {
		return err
	}
	syscall.CloseOnExec(fd)
	err = syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	if err != nil || !keep {
		_ = syscall.Close(fd)
	}
	return err
}
