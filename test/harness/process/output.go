package process

import (
	"context"
	"fmt"
	"strings"
	"sync"
)

// Output returns standard output and standard error so far, interleaved.
func (p *Process) Output() string { return p.output.String() }

// Stdout returns standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Grep returns the lines of output that contain every one of the texts.
func (p *Process) Grep(texts ...string) []string {
	var found []string
	for line := range strings.Lines(p.Output()) {
		matches := true
		for _, text := range texts {
			matches = matches && strings.Contains(line, text)
		}
		if matches {
			found = append(found, strings.TrimSuffix(line, "\n"))
		}
	}
	return found
}

// Tail returns the last n lines of output.
func (p *Process) Tail(n int) string {
	lines := p.Grep()
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// WaitForOutput waits for a line that contains every one of the texts.
func (p *Process) WaitForOutput(ctx context.Context, texts ...string) error {
	return p.WaitUntil(ctx, func(context.Context) error {
		if len(p.Grep(texts...)) == 0 {
			return fmt.Errorf("no line of output has %q", texts)
		}
		return nil
	})
}

type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
