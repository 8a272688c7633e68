package sdk_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/core"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/oci/sdk"
	"okenode/probes/result"
	"okenode/test/standin/oci"
)

var need = sdk.Need{To: "read it", Policy: "read instances in compartment X"}

type caller struct {
	*oci.Service
	id     sdk.Identity
	client core.ComputeClient
}

// newCaller is a user of a new stand-in that has the instance "a". Its test runs beside the others, as retries sleep.
func newCaller(t *testing.T) caller {
	t.Parallel()
	c := caller{Service: oci.Start(t)}
	c.AddInstance(oci.Instance{ID: "a"})
	provider, err := common.ConfigurationProviderFromFile(strings.TrimPrefix(c.UserEnv(t)[0], "OCI_CLI_CONFIG_FILE="), "")
	if err == nil {
		c.client, err = core.NewComputeClientWithConfigurationProvider(provider)
	}
	if err != nil {
		t.Fatal(err)
	}
	sdk.Tune(&c.client.BaseClient)
	c.id, c.client.Host = sdk.Identity{ConfigurationProvider: provider, Subject: "group G"}, c.URL
	return c
}

func (c caller) get(ctx context.Context) error {
	_, err := sdk.Call(ctx, c.id, need, func(ctx context.Context, retry common.RequestMetadata) (core.GetInstanceResponse, error) {
		return c.client.GetInstance(ctx, core.GetInstanceRequest{InstanceId: new("a"), RequestMetadata: retry})
	})
	return err
}

// list has the second page fail once.
func (c caller) list(ctx context.Context) (ids []string, err error) {
	all, err := sdk.List(ctx, c.id, need, func(ctx context.Context, retry common.RequestMetadata, page *string) ([]core.Instance, *string, error) {
		got, err := c.client.ListInstances(ctx, core.ListInstancesRequest{CompartmentId: new(oci.Compartment), Page: page, RequestMetadata: retry})
		if len(got.Items) > 0 && *got.Items[0].Id == "a" {
			c.Fail(oci.ListInstances, 1, oci.Fault{Status: 503})
		}
		return got.Items, got.OpcNextPage, err
	})
	for _, i := range all {
		ids = append(ids, *i.Id)
	}
	return ids, err
}

func within(t *testing.T, limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return ctx
}

// expect looks for each text in the finding's state, reason, message and remedy.
func expect(t *testing.T, err error, texts ...string) {
	t.Helper()
	f := result.In(err)
	said := strings.Join([]string{string(f.State), f.Reason, f.Message, f.Remedy}, " ")
	for _, text := range texts {
		if !strings.Contains(said, text) {
			t.Errorf("got %q, want %q in it", said, text)
		}
	}
}

func TestAPassingFailureIsRetried(t *testing.T) {
	t.Parallel()
	for name, status := range map[string]int{"a conflict": 409, "an error": 500, "no service": 503, "a dropped connection": 0} {
		t.Run(name, func(t *testing.T) {
			c := newCaller(t)
			c.Fail(oci.GetInstance, 1, oci.Fault{Status: status})
			if err := c.get(t.Context()); err != nil || c.Calls(oci.Any) != 2 {
				t.Errorf("got %v after %d calls", err, c.Calls(oci.Any))
			}
		})
	}
}

func TestAThrottledCallWaitsAsLongAsItIsAsked(t *testing.T) {
	c := newCaller(t)
	c.Fail(oci.GetInstance, 1, oci.Fault{Status: 429, RetryAfter: 2}) // more than the first wait of its own
	begun := time.Now()
	if err := c.get(t.Context()); err != nil || time.Since(begun) < 2*time.Second {
		t.Errorf("got %v after %v", err, time.Since(begun))
	}
}

func TestARetriedActionIsCarriedOutOnce(t *testing.T) {
	c := newCaller(t)
	c.Fail(oci.InstanceAction, 1, oci.Fault{Status: 500, CarryOut: true})
	_, err := sdk.Call(t.Context(), c.id, need, func(ctx context.Context, retry common.RequestMetadata) (core.InstanceActionResponse, error) {
		return c.client.InstanceAction(ctx, core.InstanceActionRequest{InstanceId: new("a"), Action: "SOFTSTOP", RequestMetadata: retry})
	})
	if err != nil || len(c.Actions("a")) != 1 || c.Calls(oci.Any) != 2 {
		t.Errorf("got %v and %q after %d calls", err, c.Actions("a"), c.Calls(oci.Any))
	}
}

func TestWhatNoRetryMendsIsAskedOnceAndExplained(t *testing.T) {
	t.Parallel()
	for want, fault := range map[string]oci.Fault{
		"OCINotAuthorized cannot read it: OCI answers 404 NotAuthorizedOrNotFound|Allow group G to read instances in compartment X": {Status: 404},
		"OCIUnavailable cannot read it: OCI answers 401 NotAuthenticated|clock":                                                     {Status: 401},
		"OCIUnavailable cannot read it: OCI answers 429 TooManyRequests":                                                            {Status: 429, RetryAfter: 3600},
	} {
		t.Run(http.StatusText(fault.Status), func(t *testing.T) {
			c := newCaller(t)
			c.Fail(oci.Any, oci.Always, fault)
			if expect(t, c.get(t.Context()), strings.Split("waiting "+want, "|")...); c.Calls(oci.Any) != 1 {
				t.Errorf("it made %d calls", c.Calls(oci.Any))
			}
		})
	}
}

func TestAHungAPIEndsAtTheDeadline(t *testing.T) {
	c := newCaller(t)
	c.Fail(oci.Any, oci.Always, oci.Fault{Hang: true})
	expect(t, c.get(within(t, 300*time.Millisecond)), "waiting OCIUnavailable cannot read it: OCI does not answer in time", "service gateway")
}

func TestAnInterruptIsNotAnOutage(t *testing.T) {
	c := newCaller(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.get(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAListRetriesOnlyThePageThatFailed(t *testing.T) {
	c := newCaller(t)
	want := []string{"a", "b", "c", "d", "e"}
	for _, id := range want {
		c.AddInstance(oci.Instance{ID: id})
	}
	if got, err := c.list(t.Context()); err != nil || !slices.Equal(got, want) || c.Calls(oci.Any) != 4 {
		t.Errorf("got %q, %v after %d calls", got, err, c.Calls(oci.Any))
	}
}

func TestAnInstanceSignsInAfterARefusal(t *testing.T) {
	api := oci.Start(t)
	api.AsInstance(t)
	api.Fail(oci.SignIn, 1, oci.Fault{Status: 429})
	id, err := sdk.Instance(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if key, err := id.KeyID(); err != nil || !strings.HasPrefix(key, "ST$") || api.Calls(oci.SignIn) != 2 {
		t.Errorf("got %q, %v after %d calls", key, err, api.Calls(oci.SignIn))
	}
}

func TestAHungMetadataServiceEndsAtTheDeadline(t *testing.T) {
	api := oci.Start(t)
	api.AsInstance(t)
	hung := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		<-t.Context().Done()
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(hung.Close)
	t.Setenv(instance.URLVariable, hung.URL+"/opc/v2")
	_, err := sdk.Instance(within(t, 300*time.Millisecond))
	expect(t, err, "waiting OCIUnavailable cannot sign in to OCI as this instance: the metadata service does not give")
}

// signInFails gives up once the sign-in has had so many calls, however slow the machine is.
func signInFails(t *testing.T, fault oci.Fault, calls int) error {
	api := oci.Start(t)
	api.AsInstance(t)
	api.Fail(oci.SignIn, oci.Always, fault)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for api.Calls(oci.SignIn) < calls && host.Sleep(ctx, 10*time.Millisecond) {
			continue
		}
		cancel()
	}()
	_, err := sdk.Instance(ctx)
	return err
}

func TestAHungSignInIsNotBlamedOnTheMetadataService(t *testing.T) {
	expect(t, signInFails(t, oci.Fault{Hang: true, Status: 401}, 1), "waiting OCIUnavailable cannot sign in to OCI as this instance: OCI gives no token")
}

func TestARefusedSignInReadsTheSameEachTime(t *testing.T) {
	err := signInFails(t, oci.Fault{Status: 401}, 2)
	if expect(t, err, "OCIUnavailable", "NotAuthenticated", "clock"); strings.Contains(err.Error(), "request id") {
		t.Errorf("got %v", err)
	}
}

func TestAReplyWithoutEndIsRefusedAtTheLimit(t *testing.T) {
	c := newCaller(t)
	endless := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 1<<20))
		}
	}))
	defer endless.Close()
	c.client.Host = endless.URL
	_, err := c.client.GetInstance(t.Context(), core.GetInstanceRequest{InstanceId: new("a")})
	if err == nil || !strings.Contains(err.Error(), "larger than the limit of 64 MiB") {
		t.Errorf("got %v", err)
	}
}
