package metadata_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"okenode/test/standin/metadata"
)

func TestAnswers(t *testing.T) {
	service, err := metadata.New()
	if err != nil {
		t.Fatal(err)
	}
	service.Set("oke-k8version", "v1.34.3")
	service.SetShape("BM.GPU.H200.8")
	plain := http.Header{"Authorization": {"Bearer Oracle"}}
	forwarded := http.Header{"Authorization": {"Bearer Oracle"}, "X-Forwarded-For": {"192.0.2.1"}}

	for _, test := range []struct {
		path   string
		header http.Header
		status int
		prefix string
	}{
		{"/opc/v2/instance/", plain, 200, `{"agentConfig"`},
		{"/opc/v2/instance/id", plain, 200, metadata.InstanceID},
		{"/opc/v2/instance/shape", plain, 200, "BM.GPU.H200.8"},
		{"/opc/v2/instance/metadata/oke-k8version", plain, 200, "v1.34.3"},
		{"/opc/v2/vnics/0/privateIp", plain, 200, metadata.PrivateIP},
		{"/opc/v2/host", plain, 200, `{"buildingId"`},
		{"/opc/v2/identity/cert.pem", plain, 200, "-----BEGIN CERTIFICATE"},
		{"/opc/v2/identity/intermediate.pem", plain, 200, "-----BEGIN CERTIFICATE"},
		{"/opc/v2/identity/key.pem", plain, 200, "-----BEGIN RSA PRIVATE KEY"},
		{"/opc/v2/instance/region", plain, 200, "iad"},
		{"/opc/v2/instance/compartmentId", plain, 200, metadata.Compartment},
		{"/opc/v2/instance/tenantId", plain, 200, metadata.Tenancy},
		{"/opc/v2/instance/metadata/apiserver_host", plain, 404, ""},
		{"/opc/v1/instance/", plain, 404, ""},
		{"/opc/v2/instance/", nil, 401, ""},
		{"/opc/v2/instance/", forwarded, 403, ""},
	} {
		request := httptest.NewRequest(http.MethodGet, test.path, nil)
		request.Header = test.header
		response := httptest.NewRecorder()
		service.ServeHTTP(response, request)
		if response.Code != test.status || !strings.HasPrefix(response.Body.String(), test.prefix) {
			t.Errorf("%s with %v: got %d %q, want %d %q", test.path, test.header, response.Code, response.Body, test.status, test.prefix)
		}
	}
}
