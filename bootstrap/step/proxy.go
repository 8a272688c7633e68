package step

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// Proxy is the proxy part of the config. It reaches apt, CRI-O and OCI's API, never the metadata service
// or the cluster's endpoint.
type Proxy struct {
	URL     string   `yaml:"url,omitempty"`
	NoProxy []string `yaml:"noProxy,omitempty"`
}

// Env is the proxy for a program of ours.
func (p Proxy) Env() []string {
	if p.URL == "" {
		return nil
	}
	return []string{"HTTPS_PROXY=" + p.URL, "NO_PROXY=" + strings.Join(p.NoProxy, ",")}
}

// ParseProxyURL checks a proxy's URL. Its error never quotes it, as it may hold a password.
func ParseProxyURL(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	if !isProxyURL(text) {
		return "", errors.New("is not a proxy's URL; " +
			"write it as http://proxy.example.com:3128, with any password percent-encoded")
	}
	return text, nil
}

func isProxyURL(text string) bool {
	u, err := url.Parse(text)
	if err != nil || strings.ContainsAny(text, `" \`) {
		return false
	}
	if !slices.Contains([]string{"http", "https", "socks5h"}, u.Scheme) {
		return false
	}
	afterHost := strings.Trim(u.Path, "/") + u.RawQuery + u.Fragment
	return u.Hostname() != "" && afterHost == ""
}
