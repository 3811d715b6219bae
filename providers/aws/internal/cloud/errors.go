package cloud

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/multiccm/multiccm/providers"
	"github.com/multiccm/multiccm/providers/internal/cloudapi"
)

const codeUnknownInstance = "InvalidInstanceID.NotFound"

var instanceIDInText = regexp.MustCompile(`\bi-[0-9a-f]+\b`)

var errBackingOff = errors.New("waiting for AWS's rate limit")

// Code returns the code of an API error, or "" for any other error.
func Code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

// IsThrottled reports whether a call failed for the account's rate limit.
func IsThrottled(err error) bool {
	_, throttled := retry.DefaultThrottleErrorCodes[Code(err)]
	return throttled || errors.Is(err, errBackingOff) || errors.Is(err, cloudapi.ErrThrottled)
}

// IsDenied reports whether the IAM policy does not allow a call.
func IsDenied(err error) bool {
	code := Code(err)
	return code == "AccessDenied" || code == "AccessDeniedException" || code == "UnauthorizedOperation"
}

// IsUnanswered reports whether a call got no response at all.
func IsUnanswered(err error) bool {
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	return (unsent || cloudapi.IsTimeout(err)) && !IsThrottled(err)
}

// RefusedIDs returns the instance IDs for which EC2 failed a call, and whether it
// called them malformed rather than unknown.
func RefusedIDs(err error) (ids []string, malformed bool) {
	api, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return nil, false
	}
	malformed = api.ErrorCode() == "InvalidInstanceID.Malformed"
	if !malformed && api.ErrorCode() != codeUnknownInstance {
		return nil, false
	}
	return instanceIDInText.FindAllString(api.ErrorMessage(), -1), malformed
}

// IsOutage reports whether AWS returned a server error or timed out. Throttling is not an outage.
func IsOutage(err error) bool {
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	failed := ok && response.HTTPStatusCode() >= http.StatusInternalServerError
	return (failed || cloudapi.IsTimeout(err)) && !IsThrottled(err)
}

// Explain wraps an SDK error with a message for logs and Events. The message holds
// no secret, and no request ID, so that repeated Events can be aggregated.
func Explain(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		// The SDK quotes what the process printed.
		return &explained{"credential_process failed or printed no valid credentials", err}
	}
	api, isAPI := errors.AsType[smithy.APIError](err)
	call, isCall := errors.AsType[*smithy.OperationError](err)
	if !isAPI || !isCall {
		return err
	}
	// The lines after the first can repeat the request, session token included.
	message, _, _ := strings.Cut(api.ErrorMessage(), "\n")
	message, _, _ = strings.Cut(message, " Encoded authorization failure message")
	return &explained{fmt.Sprintf("%s: %s: %.400s", call.Operation(), api.ErrorCode(), message), err}
}

type explained struct {
	text  string
	cause error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.cause }

// explainRejection is Explain for a call that the shard cannot work without. An
// authentication or authorization error also wraps providers.ErrRejected.
func explainRejection(err error) error {
	switch Code(err) {
	case "AuthFailure", "InvalidClientTokenId", "UnrecognizedClientException", "SignatureDoesNotMatch",
		"ExpiredToken", "ExpiredTokenException", "RequestExpired",
		"UnauthorizedOperation", "UnauthorizedException", "AccessDenied", "AccessDeniedException",
		"InvalidIdentityToken", "IDPRejectedClaim", "OptInRequired", "Blocked":
		return fmt.Errorf("%w: %w", providers.ErrRejected, Explain(err))
	default:
		return Explain(err)
	}
}

// garbled returns the error for a malformed response with status 200. The SDK turns
// an empty or unrelated document into an empty result, which would look like "not
// found".
func garbled(action, flaw string) error {
	return fmt.Errorf("%s: garbled answer: %s", action, flaw)
}
