// Package sdk gives the calls of Oracle's SDK deadlines, retries and errors that say what to do.
// The daemon does not import it.
package sdk

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/common/auth"
	"k8s.io/apimachinery/pkg/util/wait"

	"okenode/probes/host"
	"okenode/probes/httplimit"
	"okenode/probes/oci"
	"okenode/probes/result"
)

const (
	requestTimeout = 20 * time.Second
	// callTimeout has room for the SDK's eight tries.
	callTimeout = 3 * time.Minute
	// maxPages ends a list whose pages form a loop.
	maxPages   = 2000
	maxMessage = 400
	// maxReplyMiB has room for a page of 1,000 instances, each with all of its metadata.
	maxReplyMiB = 64
)

// Identity is who signs.
type Identity struct {
	common.ConfigurationProvider
	// Subject is how a policy statement would name it.
	Subject string
}

var requestID = regexp.MustCompile(`Opc request id: \S* ?`)

// Instance signs as the machine. It fetches the first token, so that a failure to sign in has its own error.
func Instance(ctx context.Context) (Identity, error) {
	ctx, cancel := context.WithTimeout(ctx, oci.Deadline)
	defer cancel()
	var attempts signIn
	signedIn := make(chan common.ConfigurationProvider, 1)
	go attempts.repeat(ctx, signedIn) // the SDK's constructor takes no context, and can sleep for minutes
	select {
	case provider := <-signedIn:
		return Identity{provider, "dynamic-group NODES"}, nil
	case <-ctx.Done():
		return Identity{}, unavailable("cannot sign in to OCI as this instance", attempts.cause())
	}
}

// signIn is how far the attempts to sign in have come. Instance reads it while repeat may still run.
type signIn struct {
	lastErr        atomic.Pointer[error]
	hasCertificate atomic.Bool
}

func (s *signIn) repeat(ctx context.Context, signedIn chan<- common.ConfigurationProvider) {
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 1, Steps: math.MaxInt}
	for {
		provider, err := s.try()
		if err == nil {
			signedIn <- provider
			return
		}
		s.lastErr.Store(&err)
		if !host.Sleep(ctx, backoff.Step()) {
			return
		}
	}
}

func (s *signIn) try() (common.ConfigurationProvider, error) {
	limit := func(dispatcher common.HTTPRequestDispatcher) (common.HTTPRequestDispatcher, error) {
		if client, ok := dispatcher.(*http.Client); ok {
			bound(client, requestTimeout/4)
		}
		return dispatcher, nil
	}
	provider, err := auth.InstancePrincipalConfigurationProviderWithCustomClient(limit)
	if err != nil {
		return nil, err
	}
	s.hasCertificate.Store(true)
	_, err = provider.KeyID()
	return provider, err
}

func (s *signIn) cause() string {
	if err := s.lastErr.Load(); err != nil {
		firstLine, _, _ := strings.Cut(requestID.ReplaceAllString((*err).Error(), ""), "\n")
		return firstLine
	}
	if s.hasCertificate.Load() {
		return "OCI gives no token in time"
	}
	return "the metadata service does not give its region and certificate"
}

// unavailable names the remedy, which a waiting finding does not get by itself.
func unavailable(what, cause string) error {
	return result.Waiting.Because(oci.ReasonOCIUnavailable, "%s: %s", what, result.Plain(cause, maxMessage)).
		Fix("%s", oci.ReasonOCIUnavailable.Remedy).Err()
}

func bound(client *http.Client, timeout time.Duration) {
	if client.Transport == nil { // the metadata service's, which no proxy reaches
		client.Transport = &http.Transport{}
	}
	client.Timeout, client.Transport = timeout, httplimit.Transport{RoundTripper: client.Transport, MiB: maxReplyMiB}
}

// Tune gives a new client its limits, and the address in oci.EndpointVariable if that is set.
func Tune(client *common.BaseClient) {
	if c, ok := client.HTTPClient.(*http.Client); ok {
		bound(c, requestTimeout)
	}
	if endpoint := os.Getenv(oci.EndpointVariable); endpoint != "" {
		client.Host = strings.TrimSuffix(endpoint, "/")
	}
}

// Need describes a call for its error messages.
type Need struct {
	// To completes "cannot ...".
	To string
	// Policy completes "Allow SUBJECT to ...".
	Policy string
}

// Call fails with a finding. Most of the SDK's calls would not retry by themselves.
func Call[T any](
	ctx context.Context, id Identity, need Need, call func(context.Context, common.RequestMetadata) (T, error),
) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var last atomic.Pointer[error]
	policy := common.DefaultRetryPolicyWithoutEventualConsistency()
	backoff := policy.NextDuration
	policy.ShouldRetryOperation = func(r common.OCIOperationResponse) bool {
		if r.Error == nil || ctx.Err() != nil {
			return false
		}
		last.Store(&r.Error)
		_, answered := common.IsServiceError(r.Error)
		return !answered || common.IsErrorRetryableByDefault(r.Error)
	}
	policy.NextDuration = func(r common.OCIOperationResponse) time.Duration {
		retryAfter := 0
		if r.Response != nil && r.Response.HTTPResponse() != nil {
			retryAfter, _ = strconv.Atoi(r.Response.HTTPResponse().Header.Get("Retry-After"))
		}
		return backoff(r) + time.Duration(retryAfter)*time.Second
	}
	response, err := call(ctx, common.RequestMetadata{RetryPolicy: &policy})
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return response, err
	}
	if cause := last.Load(); cause != nil { // it says more than a deadline does
		err = *cause
	}
	return response, explain(err, id, need)
}

func explain(err error, id Identity, need Need) error {
	failure, answered := common.IsServiceError(err)
	if errors.Is(err, context.DeadlineExceeded) {
		return unavailable("cannot "+need.To, "OCI does not answer in time")
	}
	if !answered {
		return unavailable("cannot "+need.To, err.Error())
	}
	// The request's id is left out: it would make each retry in one outage look like a new problem.
	status := failure.GetHTTPStatusCode()
	said := result.Plain(fmt.Sprintf("OCI answers %d %s: %s", status, failure.GetCode(), failure.GetMessage()),
		maxMessage)
	switch {
	case status == http.StatusNotFound || status == http.StatusForbidden: // OCI does not tell the two apart
		return result.Waiting.Because(oci.ReasonOCINotAuthorized, "cannot %s: %s", need.To, said).
			Fix("If the OCID and the region are right, add the policy statement: Allow %s to %s",
				id.Subject, need.Policy).Err()
	case status == http.StatusUnauthorized:
		return result.Waiting.Because(oci.ReasonOCIUnavailable, "cannot %s: %s", need.To, said).
			Fix("Check this machine's clock, and the key or session token.").Err()
	case status < http.StatusInternalServerError && status != http.StatusTooManyRequests:
		return result.Blocked.Because(oci.ReasonOCIRefused, "cannot %s: %s", need.To, said).Err()
	}
	return unavailable("cannot "+need.To, said)
}

// List follows the pages to their end. Each page has retries of its own.
func List[T any](
	ctx context.Context, id Identity, need Need,
	list func(ctx context.Context, retry common.RequestMetadata, page *string) (items []T, next *string, err error),
) (all []T, err error) {
	var page *string
	for range maxPages {
		var next *string
		listPage := func(ctx context.Context, retry common.RequestMetadata) (items []T, err error) {
			items, next, err = list(ctx, retry, page)
			return items, err
		}
		items, err := Call(ctx, id, need, listPage)
		all, page = append(all, items...), next
		if err != nil || Value(page) == "" {
			return all, err
		}
	}
	return nil, fmt.Errorf("cannot %s: the list has over %d pages", need.To, maxPages)
}

// Value reads one of the SDK's fields, any of which an answer may lack.
func Value[T any](field *T) (value T) {
	if field != nil {
		value = *field
	}
	return value
}
