package dryrun

import v1 "k8s.io/api/core/v1"

// DiscardEvents is the record.EventSink of a dry run. It stores nothing.
type DiscardEvents struct{}

// Create implements record.EventSink.
func (DiscardEvents) Create(event *v1.Event) (*v1.Event, error) { return event, nil }

// Update implements record.EventSink.
func (DiscardEvents) Update(event *v1.Event) (*v1.Event, error) { return event, nil }

// Patch implements record.EventSink.
func (DiscardEvents) Patch(event *v1.Event, _ []byte) (*v1.Event, error) { return event, nil }
