package cluster

import (
	"testing"

	"okenode/probes/internal/probetest"
)

func TestAnEndpointIsReducedToABareHost(t *testing.T) {
	for _, c := range []struct {
		input, host string
		port        int
	}{
		{"10.0.0.10", "10.0.0.10", 0},
		{"10.0.0.10\n", "10.0.0.10", 0},
		{"10.0.0.10:6443", "10.0.0.10", 6443},
		{"https://10.0.0.10:6443/", "10.0.0.10", 6443},
		{"[fd00::10]:6443", "fd00::10", 6443},
		{"[FD00:0::10]", "fd00::10", 0},
		{"fd00::10:6443", "fd00::10:6443", 0},
		{"HTTPS://API.Example.invalid.:443", "api.example.invalid", 443},
	} {
		if host, port, err := ParseEndpoint(c.input); host != c.host || port != c.port || err != nil {
			t.Errorf("%q: got %q, %d, %v", c.input, host, port, err)
		}
	}
	if got := (Settings{Endpoint: "fd00::10", Port: 6443}).URL(); got != "https://[fd00::10]:6443" {
		t.Errorf("got the URL %s", got)
	}
}

func TestABadEndpointIsRefusedWithAnExample(t *testing.T) {
	for input, want := range map[string]string{
		"":                            "is empty",
		"null":                        "is empty",
		"<API SERVER IP>":             "is not an IP address",
		"ocid1.cluster.oc1.iad.aaaaa": "is an OCID",
		"http://10.0.0.10":            "only TLS",
		"10.0.0":                      "is not an IP address",
		"10.0.0.256":                  "is not an IP address",
		"10.0.0.10/24":                "is not an IP address",
		"--ca":                        "is not an IP address",
		"fd00::10%a b":                "is not an IP address",
		"10.0.0.10:65536":             "not between 1 and 65535",
	} {
		t.Run(input, func(t *testing.T) {
			_, _, err := ParseEndpoint(input)
			probetest.WantError(t, err, want)
			probetest.WantError(t, err, "such as 10.0.0.10")
		})
	}
}

func TestAVersionIsWrittenAsInThePackageName(t *testing.T) {
	for _, input := range []string{"1.34.2", "v1.34.2", " V1.34.2\n", "v1.34.2+oke.1", "1.34.2-rc.1"} {
		if got, err := ParseVersion(input); got != "1.34.2" || err != nil || Minor(got) != 34 {
			t.Errorf("%q: got %q, %v", input, got, err)
		}
	}
	for _, input := range []string{"", "1.34", "latest", "1.34.*", "1.034.2", "2.0.0", "1.34.2.1"} {
		_, err := ParseVersion(input)
		probetest.WantError(t, err, "such as 1.34.2")
		if got := Minor(input); got != 0 {
			t.Errorf("%q has the minor version %d", input, got)
		}
	}
}

func TestAKubeconfigGivesItsCurrentCluster(t *testing.T) {
	const two = `clusters: [{name: a, cluster: {server: A}}, {name: b, cluster: {server: B, certificate-authority-data: Q0E=}}]
users: [{name: a, user: {client-key: a.key}}, {name: b, user: {client-key: b.key}}]
contexts: [{name: x, context: {cluster: a, user: a}}, {name: y, context: {cluster: b, user: b}}]
`
	for input, want := range map[string][3]string{
		two + "current-context: y":                                     {"B", "Q0E=", "b.key"},
		two + "current-context: x":                                     {"A", "", "a.key"},
		`{"clusters": [{"name": "only", "cluster": {"server": "J"}}]}`: {"J", "", ""},
	} {
		if k, err := ParseKubeconfig([]byte(input)); err != nil || want != [3]string{k.Cluster.Server, k.Cluster.CAData, k.User.KeyFile} {
			t.Errorf("got %+v, %v; want %v", k, err, want)
		}
	}
	for input, want := range map[string]string{two: "2 clusters and no current one", "": "not a kubeconfig", "LS0tLS1C": "not a kubeconfig"} {
		_, err := ParseKubeconfig([]byte(input))
		probetest.WantError(t, err, want)
	}
}

func TestVersionsAreComparedByNumberAndNotAsText(t *testing.T) {
	for _, c := range []struct {
		version, shown string
		older, runs    bool
	}{
		{"1.34.2", "v1.34.2", false, true}, {"1.34.2", "v1.34.2+abc", false, true}, {"1.34.2", "v1.34.2-1.el8", false, true},
		{"1.34.2", "v1.34.20", true, false}, {"1.34.10", "v1.34.9", false, false}, {"1.9.0", "v1.34.0", true, false}, {"1.34.2", "", false, false},
	} {
		if older, runs := Older(c.version, c.shown), Runs(c.shown, c.version); older != c.older || runs != c.runs {
			t.Errorf("%s beside %q: older is %v, runs is %v", c.version, c.shown, older, runs)
		}
	}
}
