package ec2double

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"net/http"
)

// document writes XML by hand. Reflection would show in the benchmarks, which
// share their cores with the double.
type document struct{ bytes.Buffer }

func (d *document) element(name string, content func()) {
	d.WriteString("<" + name + ">")
	content()
	d.WriteString("</" + name + ">")
}

// text writes elements from pairs of name and value, and leaves out empty ones.
func (d *document) text(pairs ...string) {
	for i := 0; i+1 < len(pairs); i += 2 {
		if value := pairs[i+1]; value != "" {
			d.element(pairs[i], func() { _ = xml.EscapeText(d, []byte(value)) }) // A Buffer cannot fail.
		}
	}
}

// group writes an element that holds only text elements.
func (d *document) group(name string, pairs ...string) {
	d.element(name, func() { d.text(pairs...) })
}

func writeList[T any](d *document, name string, items []T, write func(T)) {
	d.element(name, func() {
		for _, item := range items {
			d.element("item", func() { write(item) })
		}
	})
}

type fault struct {
	status        int
	code, message string
}

func badRequest(code, format string, args ...any) *fault {
	return &fault{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

func (f *fault) asEC2() []byte {
	var d document
	d.element("Response", func() {
		d.element("Errors", func() { d.group("Error", "Code", f.code, "Message", f.message) })
	})
	return d.Bytes()
}

func (f *fault) asSTS() []byte {
	var d document
	d.element("ErrorResponse", func() { d.group("Error", "Type", "Sender", "Code", f.code, "Message", f.message) })
	return d.Bytes()
}
