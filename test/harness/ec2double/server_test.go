package ec2double

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"
)

type input = ec2.DescribeInstancesInput

// describe returns the IDs on the first page, or the error's code.
func describe(t *testing.T, a *Account, in input) string {
	t.Helper()
	client := ec2.New(ec2.Options{
		Region: a.Region, BaseEndpoint: &a.URL, Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider(a.AccessKey, a.SecretKey, ""),
	})
	out, err := client.DescribeInstances(t.Context(), &in)
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	if err != nil {
		t.Fatal(err)
	}
	var ids []string
	for _, reservation := range out.Reservations {
		ids = append(ids, *reservation.Instances[0].InstanceId)
	}
	return strings.Join(ids, " ")
}

func filtered(name string, values ...string) input {
	return input{Filters: []types.Filter{{Name: &name, Values: values}}}
}

func TestLimits(t *testing.T) {
	s := StartForTest(t, Options{})
	a := s.Account("111111111111")
	own, foreign := a.Launch(Instance{}).ID, s.Account("222222222222").Launch(Instance{}).ID
	for _, test := range []struct {
		name  string
		input input
		want  string
	}{
		{"a filter omits another account's ID", filtered("instance-id", own, foreign), own},
		{"one unknown ID fails a list", input{InstanceIds: []string{own, foreign}}, "InvalidInstanceID.NotFound"},
		{"a placeholder", input{InstanceIds: []string{"i-placeholder-1"}}, "InvalidInstanceID.Malformed"},
		{"IDs with a page size", input{InstanceIds: []string{own}, MaxResults: aws.Int32(5)}, "InvalidParameterCombination"},
		{"too small a page", input{MaxResults: aws.Int32(4)}, "InvalidParameterValue"},
		{"200 values", filtered("instance-id", slices.Repeat([]string{own}, 200)...), own},
		{"201 values", filtered("instance-id", slices.Repeat([]string{own}, 201)...), "FilterLimitExceeded"},
		{"too long a value", filtered("tag:Name", strings.Repeat("x", 256)), "FilterLimitExceeded"},
		{"wildcards", filtered("private-dns-name", "ip-1?-*"), own},
		{"an unknown filter", filtered("colour", "red"), "InvalidParameterValue"},
	} {
		if got := describe(t, a, test.input); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

func TestEachAccountHasItsOwnBucket(t *testing.T) {
	s := StartForTest(t, Options{Burst: 2})
	a, b := s.Account("111111111111"), s.Account("222222222222")
	got := []string{describe(t, a, input{}), describe(t, a, input{}), describe(t, a, input{}), describe(t, b, input{})}
	if want := []string{"", "", "RequestLimitExceeded", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatIsShownDiffersFromTheTruth(t *testing.T) {
	s := StartForTest(t, Options{VisibleAfter: time.Hour})
	a := s.Account("111111111111")
	live, dead := a.Launch(Instance{}).ID, a.Launch(Instance{State: Terminated}).ID
	got := []string{strings.Join(a.Live(), " "), describe(t, a, input{})}
	s.Configure(func(o *Options) { o.VisibleAfter = 0 })
	got = append(got, describe(t, a, input{}))
	s.Configure(func(o *Options) { o.PurgeAfter = time.Nanosecond })
	got = append(got, describe(t, a, input{}))
	if want := []string{live, "", live + " " + dead, live}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
