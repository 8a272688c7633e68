//go:build linux

package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"okenode/agent/fleet"
)

func TestBadUsageIsRefusedBeforeAnyRequest(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		t.Error("it asked for", request.URL)
	}))
	defer server.Close()
	r := &rig{T: t, bin: linkProgram(t), server: server.URL, names: strings.NewReplacer("{0}", "gpu001")}
	r.env = []string{"HOME=" + t.TempDir()}
	for line, want := range map[string]string{
		"stauts": "Did you mean", "status -o table": "--output", "status gpu[1": "bracket", "status -l a=(": "--selector", "status --compartment x": "not an OCID",
		"describe": "one node's name", "bundle {0} a.tar.gz": "with --file", "ack {0} 79": "--match 79", "upgrade 1.35.1": "with --kubernetes-version",
		"wait --count 0": "--count", "reboot": "say which nodes", "reboot --all {0}": "say which nodes", "reboot --yes ''": "NODES is empty",
		"reboot --yes -l ''": "say which nodes", "stop --all --max-unavailable 0": "--max-unavailable", "stop --all --max-unavailable 101%": "--max-unavailable",
		"start --all --timeout 0": "--timeout", "reboot --all --exclude [": "--exclude", "mig gpu[1-2] --all": "not a layout's name",
		"reboot -l a=b --exclude x y": `"y" follows --exclude`, "reboot --all --dry-run=yes": "write --dry-run alone", "wait {0} --count 2": "more than the 1 named",
		"reboot --state Sick": "write one of Ready", "reboot --all --state ''": "--state", "diag --all --reason ''": "--reason", "stop --all --job-deadline 0s": "--job-deadline",
		"budget limit 0": "budget pause", "budget pause": "needs a reason", "budget -l a=b": "-l does not apply", "budget limt 3": "unknown command",
		"upgrade --all": "give the version", "upgrade --all --kubernetes-version 1.34": "all three numbers", "upgrade --kubernetes-version 1.34.3": "say which nodes",
		"ack": "say which nodes", "ack --reason Xid79": "add --match", "ack {0} --match ''": "a word to match", "pause {0} 45m": "with --for", "pause {0} --for 25h": "1s to 24h", "pause {0} --for 1h --end": "either",
		"bundle": "one node's name", "bundle {0} --timeout 1h": "1s to 30m",
	} {
		r.run(2, line, want, "--help")
	}
}

func TestACommandKeepsTheIDThatEarlierRunsStored(t *testing.T) {
	// The first 8 bytes of the SHA-256 of "reboot gpu[1-2] <nil>".
	if got := rollID(fleet.Reboot(true), fleet.Selection{Names: []string{"GPU2", "GPU1"}}); got != "8bd0a949ba63cdfe" {
		t.Errorf("got %s", got)
	}
}
