package distro

import (
	"errors"
	"slices"
	"testing"

	"okenode/probes/host"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
)

const oracleLinux = "ID=\"ol\"\nID_LIKE=\"fedora\"\nVERSION_ID=\"8.10\"\n"

func TestTheReleaseChoosesTheManager(t *testing.T) {
	for text, want := range map[string]string{
		"ID=ubuntu\nVERSION_CODENAME=jammy\n":                          "apt jammy",
		"ID=pop\nID_LIKE=\"ubuntu debian\"\nUBUNTU_CODENAME=noble\r\n": "apt noble",
		oracleLinux: "dnf ",
		"ID=rocky\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=9.4\n": "dnf ",
		"ID=ol\nVERSION_ID=10\n":                                     "dnf ",
		"ID=ol\nVERSION_ID=7.9\n":                                    "UnsupportedOS",
		"ID=sles\nVERSION_ID=15.6\nVERSION_CODENAME=x\n":             "UnsupportedOS",
		"ID=debian\n": "UnsupportedOS",
		"":            "unknown",
	} {
		r, err := Of(probetest.Captured(t, probetest.Files{"/usr/lib/os-release": text}))
		got := string(r.Manager) + " " + r.Codename
		if err != nil {
			got = result.Of(err, result.Unknown, result.Reason{Code: "unknown"}).Reason
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestTheVersionIsInTheNameOrAfterIt(t *testing.T) {
	got := NodeVersions("oci-oke-node-all-1.34.2-2.0.0\n\noci-oke-node-all-1.29.1\noci-oke-node-all-1.34.2-2.0.1\noci-oke-node-all-debug-1.0\n")
	if want := []string{"1.29.1", "1.34.2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestACapturedTreeCannotTellWhatRPMHas(t *testing.T) {
	if _, err := Packages(probetest.Captured(t, probetest.Files{"/etc/os-release": oracleLinux})); !errors.Is(err, host.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}
