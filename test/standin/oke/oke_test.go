package main

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	"okenode/test/standin/joinservice"
	"okenode/test/standin/metadata"
)

func standInInstance(t *testing.T) instance {
	t.Helper()
	service, err := metadata.New()
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(service)
	defer server.Close()
	self, err := readInstance(server.URL + "/opc/v2")
	if err != nil {
		t.Fatal(err)
	}
	return self
}

func TestOptions(t *testing.T) {
	pem := standInInstance(t).certificate
	ca := base64.StdEncoding.EncodeToString(pem)
	files := fstest.MapFS{"etc/oke/oke-apiserver": {Data: []byte("192.0.2.100\n")}, "etc/kubernetes/ca.crt": {Data: pem}}

	if opts, err := parseOptions([]string{"bootstrap"}, files); err != nil || opts.Host != "192.0.2.100" || opts.CA != ca {
		t.Errorf("from the files: got %+v, %v", opts, err)
	}
	if _, err := parseOptions([]string{"bootstrap"}, fstest.MapFS{}); err == nil {
		t.Error("accepted neither flags nor files")
	}
	for _, refused := range []string{
		"--taint=a=b:NoSchedule",
		"stray",
		"--apiserver-host=192.0.2.100:6443",
		"--apiserver-host=https://192.0.2.100",
		"--ca=" + string(pem),
		"--ca=" + ca[:76] + "\n" + ca[76:],
		"--ca=" + base64.StdEncoding.EncodeToString([]byte(ca)),
	} {
		if _, err := parseOptions([]string{"bootstrap", refused}, files); err == nil {
			t.Errorf("accepted %q", refused)
		}
	}
}

func TestNoDefaultMetadataAddress(t *testing.T) {
	if _, err := readInstance(""); err == nil || !strings.Contains(err.Error(), "OCI_METADATA_BASE_URL") {
		t.Errorf("got %v, want an error that names the setting", err)
	}
}

func TestJoinServiceRefusals(t *testing.T) {
	service := &joinservice.Service{Token: "token"}
	service.PolicyMissing.Store(true)
	server := httptest.NewServer(service)
	defer server.Close()
	for identity, want := range map[string]string{"": "status=401", "certificate": "node not authorized"} {
		_, err := get(&http.Transport{}, server.URL+joinservice.Path, joinservice.IdentityHeader, identity)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("identity %q: got %v, want %s", identity, err, want)
		}
	}
}
