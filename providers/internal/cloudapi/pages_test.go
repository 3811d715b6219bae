package cloudapi

import (
	"errors"
	"fmt"
	"testing"

	"k8s.io/utils/ptr"
)

func TestPages(t *testing.T) {
	const repeated = "[] ListThings: garbled answer: a page token was repeated"
	for name, tc := range map[string]struct {
		// next gives the token that follows each page. Any other page fails.
		next map[string]*string
		want string
	}{
		"one page":                {map[string]*string{"first": nil}, "[first] <nil>"},
		"an empty token ends":     {map[string]*string{"first": new("b"), "b": new("")}, "[first b] <nil>"},
		"a failure drops all":     {map[string]*string{"first": new("b")}, "[] no such page"},
		"a token follows itself":  {map[string]*string{"first": new("b"), "b": new("b")}, repeated},
		"the tokens form a cycle": {map[string]*string{"first": new("b"), "b": new("c"), "c": new("b")}, repeated},
	} {
		t.Run(name, func(t *testing.T) {
			items, err := Pages("ListThings", func(token *string) ([]string, *string, error) {
				page := ptr.Deref(token, "first")
				next, exists := tc.next[page]
				if !exists {
					return nil, nil, errors.New("no such page")
				}
				return []string{page}, next, nil
			})
			if got := fmt.Sprint(items, err); got != tc.want {
				t.Errorf("got %s, want %s", got, tc.want)
			}
		})
	}
}
