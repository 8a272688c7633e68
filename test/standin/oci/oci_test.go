package oci_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/common/auth"
	"github.com/oracle/oci-go-sdk/v65/core"

	"okenode/test/standin/oci"
)

func user(t *testing.T, api *oci.Service) common.ConfigurationProvider {
	provider, err := common.ConfigurationProviderFromFile(strings.TrimPrefix(api.UserEnv(t)[0], "OCI_CLI_CONFIG_FILE="), "")
	if err != nil {
		t.Fatal(err)
	}
	return provider
}

func compute(t *testing.T, api *oci.Service) core.ComputeClient {
	client, err := core.NewComputeClientWithConfigurationProvider(user(t, api))
	if err != nil {
		t.Fatal(err)
	}
	client.Host = api.URL
	return client
}

// outcome is the status and code of a refusal.
func outcome(err error) string {
	if failure, ok := common.IsServiceError(err); ok && failure.GetOpcRequestID() != "" {
		return fmt.Sprint(failure.GetHTTPStatusCode(), " ", failure.GetCode())
	} else if err != nil {
		return err.Error()
	}
	return "ok"
}

// keyOf signs with one provider's key under another's name.
type keyOf struct {
	common.KeyProvider
	name common.KeyProvider
}

func (k keyOf) KeyID() (string, error) { return k.name.KeyID() }

func TestOnlyAWholeFreshSignatureIsAccepted(t *testing.T) {
	api := oci.Start(t)
	api.SetCluster(oci.Cluster{PrivateEndpoint: "192.0.2.100:6443"})
	api.AsInstance(t)
	machine, err := auth.InstancePrincipalConfigurationProvider()
	if err != nil {
		t.Fatal(err)
	}
	const body = `{"tokenVersion":"2.0.0","endpoint":"PRIVATE_ENDPOINT"}`
	person := user(t, api)
	whole := common.DefaultRequestSigner(person)
	for name, c := range map[string]struct {
		signer common.HTTPRequestSigner
		age    time.Duration
		tamper func(*http.Request)
		want   int
	}{
		"a user":            {signer: whole, want: 200},
		"an instance":       {signer: common.DefaultRequestSigner(machine), want: 200},
		"a little skew":     {signer: whole, age: 4 * time.Minute, want: 200},
		"a slow clock":      {signer: whole, age: 6 * time.Minute, want: 401},
		"a fast clock":      {signer: whole, age: -6 * time.Minute, want: 401},
		"another's key":     {signer: common.DefaultRequestSigner(keyOf{person, machine}), want: 401},
		"the body left out": {signer: common.RequestSignerExcludeBody(person), want: 401},
		"the host left out": {signer: common.RequestSigner(person, []string{"date", "(request-target)"}, common.DefaultBodyHeaders()), want: 401},
		"no signature":      {signer: whole, tamper: func(r *http.Request) { r.Header.Del("Authorization") }, want: 401},
		"another target":    {signer: whole, tamper: func(r *http.Request) { r.URL.RawQuery = "a=b" }, want: 401},
		"another body":      {signer: whole, tamper: func(r *http.Request) { r.Body = io.NopCloser(strings.NewReader(strings.ToUpper(body))) }, want: 401},
	} {
		r, err := http.NewRequest(http.MethodPost, api.URL+"/20180222/clusters/"+oci.ClusterID+"/kubeconfig/content", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		r.Header.Set("Content-Type", "application/json")
		r.Header.Set("Date", time.Now().Add(-c.age).UTC().Format(http.TimeFormat))
		if err := c.signer.Sign(r); err != nil {
			t.Fatal(err)
		} else if c.tamper != nil {
			c.tamper(r)
		}
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != c.want {
			t.Errorf("%s: got %s, want %d", name, response.Status, c.want)
		}
	}
}

func TestAnActionNeedsItsStateAndPolicyAndIsCarriedOutOnce(t *testing.T) {
	api := oci.Start(t)
	api.AddInstance(oci.Instance{ID: "a"})
	api.OnAction(func(id, _ string) { api.SetState(id, strings.Replace(api.State(id), "STOPPING", "STOPPED", 1)) })
	client := compute(t, api)
	act := func(id, action, token, want string) {
		t.Helper()
		_, err := client.InstanceAction(t.Context(), core.InstanceActionRequest{InstanceId: &id, Action: core.InstanceActionActionEnum(action), OpcRetryToken: &token})
		if got := outcome(err); got != want {
			t.Errorf("%s with the token %s: got %s, want %s", action, token, got, want)
		}
	}
	act("b", "SOFTSTOP", "1", "404 NotAuthorizedOrNotFound")
	act("a", "START", "1", "409 IncorrectState")
	api.Fail(oci.InstanceAction, 1, oci.Fault{Status: 429})
	api.Fail(oci.InstanceAction, 1, oci.Fault{Status: 500, CarryOut: true})
	act("a", "SOFTSTOP", "1", "429 TooManyRequests")
	act("a", "SOFTSTOP", "1", "500 InternalServerError")
	act("a", "SOFTSTOP", "1", "ok")
	act("a", "SOFTSTOP", "2", "409 IncorrectState")
	act("a", "START", "1", "409 InvalidatedRetryToken")
	api.Revoke(oci.PowerActions)
	act("a", "START", "2", "404 NotAuthorizedOrNotFound")
	api.Grant(oci.PowerActions)
	act("a", "START", "2", "ok")
	if got := api.Actions("a"); !slices.Equal(got, []string{"SOFTSTOP", "START"}) || api.State("a") != "STARTING" {
		t.Errorf("it is %s after %q", api.State("a"), got)
	}
}

func TestAListComesInPages(t *testing.T) {
	api := oci.Start(t)
	for i, name := range []string{"A", "B", "C"} {
		api.SetShape(name, i == 2)
	}
	client, request := compute(t, api), core.ListShapesRequest{CompartmentId: new(oci.Compartment)}
	first, err := client.ListShapes(t.Context(), request)
	if request.Page = first.OpcNextPage; err != nil || len(first.Items) != 2 || request.Page == nil {
		t.Fatalf("got %v, %v", first.Items, err)
	}
	last, err := client.ListShapes(t.Context(), request)
	if err != nil || len(last.Items) != 1 || !*last.Items[0].IsBilledForStoppedInstance || last.OpcNextPage != nil {
		t.Errorf("got %v, %v", last.Items, err)
	}
}
