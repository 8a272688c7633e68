package main

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"okenode/test/standin/joinservice"
)

const (
	requestLimit = 10 * time.Second
	// The real program keeps trying for minutes.
	tokenAttempts = 3
)

type instance struct {
	ID       string            `json:"id"`
	Shape    string            `json:"shape"`
	Metadata map[string]string `json:"metadata"`

	IP          string `json:"-"`
	certificate []byte
}

// readInstance has no default address, so that it can never reach a real metadata service.
func readInstance(baseURL string) (instance, error) {
	var self instance
	if baseURL == "" {
		return self, errors.New("OCI_METADATA_BASE_URL is not set")
	}
	answers := map[string][]byte{}
	for _, path := range []string{"instance/", "vnics/0/privateIp", "identity/cert.pem"} {
		answer, err := get(&http.Transport{}, strings.TrimSuffix(baseURL, "/")+"/"+path, "Authorization", "Bearer Oracle")
		if err != nil {
			return self, fmt.Errorf("cannot read instance metadata: %w", err)
		}
		answers[path] = answer
	}
	self.IP, self.certificate = string(answers["vnics/0/privateIp"]), answers["identity/cert.pem"]
	err := json.Unmarshal(answers["instance/"], &self)
	return self, err
}

func fetchToken(opts options, self instance) (string, error) {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: opts.roots}}
	url := "https://" + net.JoinHostPort(opts.Host, joinservice.Port) + joinservice.Path
	for attempt := 1; ; attempt++ {
		token, err := get(transport, url, joinservice.IdentityHeader, base64.StdEncoding.EncodeToString(self.certificate))
		if err == nil {
			return string(token), nil
		}
		if attempt == tokenAttempts {
			return "", fmt.Errorf("cannot bootstrap the node: %w", err)
		}
		logf("INFO", "Retrying: %v attempt=%d", err, attempt)
		time.Sleep(time.Second)
	}
}

func get(transport *http.Transport, url, header, value string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set(header, value)
	response, err := (&http.Client{Transport: transport, Timeout: requestLimit}).Do(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s url=%q status=%d", strings.TrimSpace(string(body)), url, response.StatusCode)
	}
	return body, nil
}
