package nodestore

import (
	"bufio"
	"context"
	"io"
	"net"
	"time"

	"k8s.io/client-go/rest"
)

const (
	// A connection is busy from busyRate bytes a second on, measured over rateWindow.
	// A single Node stays below that, and so is never delayed.
	busyRate   = 160 << 10
	rateWindow = 250 * time.Millisecond

	// A busy connection is read at a period between these two.
	longestPeriod  = 100 * time.Millisecond
	shortestPeriod = 5 * time.Millisecond

	// eventsBatch and answersBatch are the most bytes that should gather between two reads.
	// The second is a third of the answers of 32 workers. With more, the API server runs
	// out of requests while the workers wait for the next read.
	eventsBatch  = 256 << 10
	answersBatch = 20 << 10

	readSize = 64 << 10
)

// withBatchedReads returns a configuration whose connections let data gather while they
// are busy. In a burst of Nodes, waking the process for each event and each answer
// would take a fifth of its CPU.
func withBatchedReads(kube *rest.Config, batch int) *rest.Config {
	dial := kube.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	kube = rest.CopyConfig(kube)
	kube.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &bufferedConn{Conn: conn, reader: bufio.NewReaderSize(&pacedReader{source: conn, batch: batch}, readSize)}, nil
	}
	return kube
}

type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c *bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// pacedReader reads a busy source periodically. It never waits while more is there to read.
type pacedReader struct {
	source  io.Reader
	batch   int
	period  time.Duration
	drained bool

	windowStart time.Time
	windowBytes int
}

func (r *pacedReader) Read(p []byte) (int, error) {
	if r.period > 0 && r.drained {
		time.Sleep(time.Until(time.Now().Truncate(r.period).Add(r.period)))
	}
	n, err := r.source.Read(p)
	r.drained = n < len(p)
	r.windowBytes += n
	if elapsed := time.Since(r.windowStart); elapsed >= rateWindow {
		r.period = readPeriod(float64(r.windowBytes)/elapsed.Seconds(), r.batch)
		r.windowStart = time.Now()
		r.windowBytes = 0
	}
	return n, err
}

// readPeriod returns the longest period in which at most a batch arrives, or 0 for no
// wait. Each is half of another, so that all connections wake at the same moments.
func readPeriod(bytesPerSecond float64, batch int) time.Duration {
	if bytesPerSecond < busyRate {
		return 0
	}
	for period := longestPeriod; period >= shortestPeriod; period /= 2 {
		if bytesPerSecond*period.Seconds() <= float64(batch) {
			return period
		}
	}
	return 0
}
