package nsx

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// NSX's error codes, where the status alone does not tell what happened.
const (
	codeUnreachableBackend = 98
	codeTransactionAborted = 607
	codeInvalidPath        = 500012
	codeInUse              = 500030
	codePendingDelete      = 500045
	codeExists             = 500127
)

// staleRevisionCodes come with the status 400.
var staleRevisionCodes = []int{100148, 500087, 500232}

type apiError struct {
	errorDetail
	Related []errorDetail `json:"related_errors"`

	status int
}

type errorDetail struct {
	Code    int    `json:"error_code"`
	Message string `json:"error_message"`
}

func (e *apiError) Error() string {
	text := fmt.Sprintf("status %d", e.status)
	if e.Code != 0 {
		text += fmt.Sprintf(", error %d", e.Code)
	}
	if e.Message != "" {
		text += ": " + e.Message
	}
	for _, related := range e.Related {
		text = strings.TrimSuffix(text, ".") + "; " + related.Message
	}
	return text
}

func (e *apiError) overloaded() bool {
	return hasStatus(e, http.StatusTooManyRequests, http.StatusServiceUnavailable) ||
		e.status == http.StatusInternalServerError && hasCode(e, codeUnreachableBackend, codeTransactionAborted)
}

// loginRejected reports whether NSX has rejected the credentials. A wrong password
// and a missing permission both have the status 403, and differ in the error code.
func loginRejected(err error) bool {
	e, ok := errors.AsType[*apiError](err)
	return ok && (e.status == http.StatusUnauthorized || e.status == http.StatusForbidden && e.Code == http.StatusForbidden)
}

// isConflict reports whether an object was changed, created or deleted since it was read.
func isConflict(err error) bool {
	return hasStatus(err, http.StatusConflict, http.StatusPreconditionFailed) ||
		hasCode(err, staleRevisionCodes...) || hasCode(err, codeExists, codeInvalidPath, codePendingDelete)
}

func hasStatus(err error, statuses ...int) bool {
	apiErr, ok := errors.AsType[*apiError](err)
	return ok && slices.Contains(statuses, apiErr.status)
}

func hasCode(err error, codes ...int) bool {
	apiErr, ok := errors.AsType[*apiError](err)
	matches := func(detail errorDetail) bool { return slices.Contains(codes, detail.Code) }
	return ok && (matches(apiErr.errorDetail) || slices.ContainsFunc(apiErr.Related, matches))
}
