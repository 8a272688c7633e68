package distro

import (
	"reflect"
	"testing"

	"okenode/probes/internal/probetest"
)

func TestPackagesAreSortedByWhatIsLeftToDo(t *testing.T) {
	entry := func(name, status string) string {
		return "Package: " + name + "\nStatus: " + status + "\nDescription: text\n Status: install ok unpacked\n\n"
	}
	for name, c := range map[string]struct {
		status, update string
		want           Status
		interrupted    bool
	}{
		"installed and held": {entry("bash", "install ok installed") + entry(NodePrefix+"1.34.2", "hold ok installed"), "tmp.i", Status{NodeVersions: []string{"1.34.2"}}, false},
		"removed":            {entry(NodePrefix+"1.33.1", "deinstall ok config-files"), "tmp.i", Status{}, false},
		"unconfigured": {
			entry(NodePrefix+"1.34.2", "install ok unpacked") + entry("cri-o", "install ok half-configured") + entry("man-db", "install ok triggers-pending"),
			"tmp.i", Status{Unconfigured: []string{NodePrefix + "1.34.2", "cri-o", "man-db"}}, true,
		},
		"half installed":  {entry("kubelet", "install reinstreq half-installed"), "tmp.i", Status{HalfInstalled: []string{"kubelet"}, ToReinstall: []string{"kubelet"}}, false},
		"half removed":    {entry("kubelet", "deinstall ok half-installed"), "tmp.i", Status{HalfInstalled: []string{"kubelet"}}, false},
		"nearly unpacked": {entry("kubelet", "install reinstreq unpacked"), "tmp.i", Status{Unconfigured: []string{"kubelet"}, ToReinstall: []string{"kubelet"}}, true},
		"journal left":    {"", "0001", Status{Journal: true}, true},
	} {
		got, err := readDpkg(probetest.Captured(t, probetest.Files{"/var/lib/dpkg/status": c.status, "/var/lib/dpkg/updates/" + c.update: ""}))
		if err != nil || !reflect.DeepEqual(got, c.want) || got.Interrupted() != c.interrupted {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAMissingDatabaseIsAnError(t *testing.T) {
	_, err := readDpkg(probetest.Captured(t, nil))
	probetest.WantError(t, err, "/var/lib/dpkg/status")
}
