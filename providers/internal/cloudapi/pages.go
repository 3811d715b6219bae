package cloudapi

import "fmt"

// Pages returns the items of every page of a list. It calls read with a nil token
// first, and then with each token that read returns, until that is nil or empty.
//
// With an error it returns no items, because a partial list would make the rest
// look deleted. A repeated token is an error, in which list names the list. The
// SDKs' paginators either loop on such a token or take it for the end.
func Pages[T any](list string, read func(token *string) (items []T, next *string, err error)) ([]T, error) {
	var all []T
	var token *string
	seen := map[string]bool{}
	for {
		items, next, err := read(token)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if next == nil || *next == "" {
			return all, nil
		}
		if seen[*next] {
			return nil, fmt.Errorf("%s: garbled answer: a page token was repeated", list)
		}
		seen[*next] = true
		token = next
	}
}
