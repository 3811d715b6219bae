package ocidouble

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"
)

// pagePosition is what a page token stands for.
type pagePosition struct {
	// listing is the path and the filters of the request that the token continues.
	listing string
	start   int
}

// FullPages makes listings start with their first item. By default the first page is
// empty, as OCI allows any page to be while it names a next one.
func (s *Server) FullPages() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fullPages = true
}

// page answers with one page of a listing. The request needs one of the filters.
func page[T any](s *Server, w http.ResponseWriter, r *http.Request, items []T, filters ...string) {
	query := r.URL.Query()
	token := query.Get("page")
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "100"))
	query.Del("page")
	query.Del("limit")
	listing := r.URL.Path + "?" + query.Encode()

	position := s.pageTokens[token]
	switch {
	case !slices.ContainsFunc(filters, query.Has):
		refuse(w, http.StatusBadRequest, "MissingParameter")
		return
	case err != nil, limit < 1, limit > 1000, token != "" && position.listing != listing:
		refuse(w, http.StatusBadRequest, "InvalidParameter")
		return
	}

	start := min(position.start, len(items))
	end := min(start+min(limit, s.pageSize), len(items))
	if token == "" && !s.fullPages {
		end = start
	}
	if end < len(items) {
		next := rand.Text()
		s.pageTokens[next] = pagePosition{listing: listing, start: end}
		w.Header().Set("opc-next-page", next)
	}
	reply(w, http.StatusOK, append([]T{}, items[start:end]...))
}
