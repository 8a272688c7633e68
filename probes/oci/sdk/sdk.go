// Package sdk gives the calls of Oracle's SDK deadlines, retries and errors that say what to do.
// The daemon does not import it.
package sdk

import (
	"context"
	"errors"
	"fmt"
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
	// maxPages ends a list whose pages go round.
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

// Instance signs as the machine. It has its first token, so that a failure to get one is told apart.
func Instance(ctx context.Context) (Identity, error) {
	ctx, cancel := context.WithTimeout(ctx, oci.Deadline)
	defer cancel()
	var last atomic.Pointer[error]
	var identified atomic.Bool
	made := make(chan common.ConfigurationProvider, 1)
	go func() { // the constructor takes no context, and can sleep for minutes
		for delay := time.Second; ; delay *= 2 {
			provider, err := auth.InstancePrincipalConfigurationProviderWithCustomClient(func(d common.HTTPRequestDispatcher) (common.HTTPRequestDispatcher, error) {
				if client, ok := d.(*http.Client); ok {
					bound(client, requestTimeout/4)
				}
				return d, nil
			})
			if err == nil {
				identified.Store(true)
				_, err = provider.KeyID()
			}
			if err == nil {
				made <- provider
				return
			} else if last.Store(&err); !host.Sleep(ctx, wait.Jitter(delay, 1)) {
				return
			}
		}
	}()
	select {
	case provider := <-made:
		return Identity{provider, "dynamic-group NODES"}, nil
	case <-ctx.Done():
	}
	cause := "the metadata service does not give its region and certificate"
	if err := last.Load(); err != nil {
		cause, _, _ = strings.Cut(requestID.ReplaceAllString((*err).Error(), ""), "\n")
	} else if identified.Load() {
		cause = "OCI gives no token in time"
	}
	return Identity{}, unavailable("cannot sign in to OCI as this instance", cause)
}

func unavailable(what, cause string) error {
	return result.Waiting.Because(oci.ReasonOCIUnavailable, "%s: %s", what, result.Plain(cause, maxMessage)).
		Fix("Check the route to Oracle's services (a service gateway, NAT gateway or proxy), the clock, and OCI's status.").Err()
}

func bound(client *http.Client, timeout time.Duration) {
	if client.Transport == nil { // the metadata service's, which no proxy reaches
		client.Transport = &http.Transport{}
	}
	client.Timeout, client.Transport = timeout, httplimit.Transport{RoundTripper: client.Transport, MiB: maxReplyMiB}
}

// Tune gives a new client its limits, and any other address.
func Tune(client *common.BaseClient) {
	if c, ok := client.HTTPClient.(*http.Client); ok {
		bound(c, requestTimeout)
	}
	if endpoint := os.Getenv(oci.EndpointVariable); endpoint != "" {
		client.Host = strings.TrimSuffix(endpoint, "/")
	}
}

// Need is a call in words, and the end of the policy statement that allows it.
type Need struct{ To, Policy string }

// Call fails with a finding. Most of the SDK's calls would not retry by themselves.
func Call[T any](ctx context.Context, id Identity, need Need, call func(context.Context, common.RequestMetadata) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var last atomic.Pointer[error]
	policy := common.DefaultRetryPolicyWithoutEventualConsistency()
	backoff := policy.NextDuration
	policy.ShouldRetryOperation = func(r common.OCIOperationResponse) bool {
		if r.Error != nil && ctx.Err() == nil {
			last.Store(&r.Error)
		}
		_, answered := common.IsServiceError(r.Error)
		return r.Error != nil && ctx.Err() == nil && (!answered || common.IsErrorRetryableByDefault(r.Error))
	}
	policy.NextDuration = func(r common.OCIOperationResponse) time.Duration {
		asked := 0
		if r.Response != nil && r.Response.HTTPResponse() != nil {
			asked, _ = strconv.Atoi(r.Response.HTTPResponse().Header.Get("Retry-After"))
		}
		return backoff(r) + time.Duration(asked)*time.Second
	}
	response, err := call(ctx, common.RequestMetadata{RetryPolicy: &policy})
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return response, err
	} else if cause := last.Load(); cause != nil { // it says more than a deadline does
		err = *cause
	}
	return response, explain(err, id, need)
}

func explain(err error, id Identity, need Need) error {
	failure, answered := common.IsServiceError(err)
	if errors.Is(err, context.DeadlineExceeded) {
		return unavailable("cannot "+need.To, "OCI does not answer in time")
	} else if !answered {
		return unavailable("cannot "+need.To, err.Error())
	}
	// The request's id is left out: it would make each try of one outage news.
	said := result.Plain(fmt.Sprintf("OCI answers %d %s: %s", failure.GetHTTPStatusCode(), failure.GetCode(), failure.GetMessage()), maxMessage)
	switch status := failure.GetHTTPStatusCode(); {
	case status == http.StatusNotFound || status == http.StatusForbidden: // OCI does not tell the two apart
		return result.Waiting.Because(oci.ReasonOCINotAuthorized, "cannot %s: %s", need.To, said).
			Fix("If the OCID and the region are right, add the policy statement: Allow %s to %s", id.Subject, need.Policy).Err()
	case status == http.StatusUnauthorized:
		return result.Waiting.Because(oci.ReasonOCIUnavailable, "cannot %s: %s", need.To, said).Fix("Check this machine's clock, and the key or session token.").Err()
	case status < http.StatusInternalServerError && status != http.StatusTooManyRequests:
		return result.Blocked.Because(oci.ReasonOCIRefused, "cannot %s: %s", need.To, said).Fix("Mend what OCI names, and try again.").Err()
	}
	return unavailable("cannot "+need.To, said)
}

// List follows the pages to their end. Each page has retries of its own.
func List[T any](ctx context.Context, id Identity, need Need, list func(context.Context, common.RequestMetadata, *string) ([]T, *string, error)) (all []T, err error) {
	var page *string
	for range maxPages {
		var next *string
		items, err := Call(ctx, id, need, func(ctx context.Context, retry common.RequestMetadata) (items []T, err error) {
			items, next, err = list(ctx, retry, page)
			return items, err
		})
		if all, page = append(all, items...), next; err != nil || Value(page) == "" {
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
