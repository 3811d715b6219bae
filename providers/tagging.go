package providers

import "context"

// TagProvider is an optional part of a Backend. Its Type sets CheckTagging.
type TagProvider interface {
	// Tagger returns false if the configuration offers none.
	Tagger() (Tagger, bool)
}

// Tagger puts one fixed set of tags on machines, which it knows by the keys that
// Type.ParseID gives. Calls of Tag and Untag never overlap, and may be repeated.
type Tagger interface {
	// Receipt returns the label that a Node gets once its machine is tagged. The
	// value changes with the tags. A Node that has it is skipped. It is pure.
	Receipt() (key, value string)

	// Taggable is false for a machine of a kind that takes no tags. It is pure.
	Taggable(id string) bool

	// Tag tags any number of distinct machines, and returns an error or nil for
	// each, in their order. One that cannot be tagged fails no other.
	Tag(ctx context.Context, ids []string, apply Apply) []error

	// Untag undoes Tag, and answers like it. It is no error if a machine is gone.
	Untag(ctx context.Context, ids []string, apply Apply) []error
}
