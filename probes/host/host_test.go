package host_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"okenode/probes/host"
	"okenode/probes/internal/probetest"
)

type files = probetest.Files

func TestLinksNeverLeadOutOfACapturedTree(t *testing.T) {
	outside := probetest.Host(t, files{"/secret": "outside", "/self": "outside"}).Root
	h := probetest.Captured(t, files{
		"/etc/real": "inside", "/absolute": "-> /etc/real", "/etc/relative": "-> ../../../etc/real",
		"/out": "-> " + outside + "/secret", "/dir": "-> " + outside, "/up": "-> ../" + filepath.Base(outside) + "/secret",
		outside + "/self": "-> " + outside + "/self", // a loop inside the tree, a file outside it
	})
	probetest.Write(t, h, files{"/spelled": "-> " + h.Root + "/etc/real"})
	for p, want := range map[string]string{
		"/absolute": "inside", "/etc/relative": "inside", "/spelled": "inside", "/../etc/real": "inside",
		"/out": "", "/dir/secret": "", "/up": "", outside + "/self": "",
	} {
		if got := h.Text(p); got != want {
			t.Errorf("%s reads %q, want %q", p, got, want)
		}
	}
	if h.Exists("/dir/secret") || !h.Exists("/out") {
		t.Error("a dangling link exists, and what lies outside does not")
	}
}

func TestACapturedTreeRunsNothingAndReadsUnitsFromFiles(t *testing.T) {
	h := probetest.Captured(t, files{"/lib/systemd/system/crio.service": "", "/run/systemd/units/invocation:slurmd.service": "-> 1f"})
	if _, err := h.Run(t.Context(), "true"); !errors.Is(err, host.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	for name, want := range map[string]string{"slurmd.service": "active", "crio.service": "inactive"} {
		if u, err := h.Unit(t.Context(), name); err != nil || u.State != want || u.Live() != (want == "active") {
			t.Errorf("%s: got %+v, %v", name, u, err)
		}
	}
	_, err := host.Capture(h.Root + "/absent")
	probetest.WantError(t, err, "is not a directory")
}

func TestAFileOverTheLimitIsRefused(t *testing.T) {
	name := probetest.Host(t, files{"/f": strings.Repeat("x", 1<<20)}).Path("/f")
	if data, err := host.ReadFile(name, 1<<20); err != nil || len(data) != 1<<20 {
		t.Errorf("got %d bytes, %v", len(data), err)
	}
	probetest.Must(t, os.Truncate(name, 1<<20+1))
	_, err := host.ReadFile(name, 1<<20)
	probetest.WantError(t, err, "larger than the limit of 1 MiB")
}

func TestProcIsRead(t *testing.T) {
	h := probetest.Host(t, files{
		"/proc/uptime": "90.50 700.00\n", "/proc/7/comm": "conmon\n", "/proc/8/comm": "apt-get\n", "/proc/8/fd/4": "-> /var/lib/dpkg/lock",
		"/proc/self/mountinfo": "1 0 8:1 / /mnt rw - ext4 /dev/sda1 rw\n2 1 9:0 / /mnt rw - xfs /dev/md0 rw\n" +
			"3 2 0:5 / /mnt/a\\040b rw - tmpfs tmpfs rw\n4 0 0:6 / /mnt2 rw - tmpfs tmpfs rw\n",
	})
	holder := host.Some(h.Users(func(file string) bool { return file == "/var/lib/dpkg/lock" }))
	if h.Uptime() != 90500*time.Millisecond || h.Containers() != 1 || holder != "apt-get (pid 8)" {
		t.Errorf("got uptime %v, %d containers, the lock held by %s", h.Uptime(), h.Containers(), holder)
	}
	mounts, err := h.Mounts()
	probetest.Must(t, err)
	if top, _ := mounts.At("/mnt"); top.Device != "9:0" || !slices.Equal(mounts.Within("/mnt"), []string{"/mnt", "/mnt", "/mnt/a b"}) {
		t.Errorf("got %+v on top of %q", top, mounts.Within("/mnt"))
	}
}

func TestAFailedProgramIsReportedWithItsLastLines(t *testing.T) {
	out, err := host.Live().Run(t.Context(), "sh", "-c", `echo $LC_ALL; printf '1\n2\n3\n4\n' >&2; exit 3`)
	if exit, ok := errors.AsType[*host.ExitError](err); !ok || exit.Error() != "sh: exit status 3: 2; 3; 4" || out != "C\n" {
		t.Errorf("got %q, %v", out, err)
	}
	if got := host.Tail("failed https://mirror.invalid/p/"+strings.Repeat("t", 400)+"/n/", 1); got != "failed ..." {
		t.Errorf("a long line is cut inside a word: %s", got)
	}
}

func TestAMachineAnswersToItsNameAndItsOwnAddresses(t *testing.T) {
	h := probetest.Host(t, files{"/proc/sys/kernel/hostname": "GPU-17.a.invalid\n", "/proc/net/fib_trie": "" +
		"  |-- 10.0.1.0\n     /24 link UNICAST\n  |-- 10.0.1.17\n     /32 host LOCAL\n  |-- 127.0.0.1\n     /32 host LOCAL\n"})
	for name, want := range map[string]bool{
		"gpu-17": true, "gpu-17.b.invalid": true, "10.0.1.17": true, "gpu-1": false, "": false, "10.0.1.1": false, "10.0.1.0": false, "127.0.0.1": false,
	} {
		if h.IsNamed(name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
}

func TestAnUnusedNameOverwritesNothing(t *testing.T) {
	h := probetest.Host(t, files{"/a": "x", "/a.2": "-> /gone"})
	if taken, free := h.Unused("/a"), h.Unused("/b"); taken != "/a.3" || free != "/b" {
		t.Errorf("got %s and %s", taken, free)
	}
}

func TestAWorkingDirectoryIsInUseToo(t *testing.T) {
	h := probetest.Host(t, files{"/proc/7/comm": "bash\n", "/proc/7/cwd": "-> /mnt/a", "/proc/8/comm": "vi\n", "/proc/8/fd/3": "-> /mnt2/a"})
	if got := host.Some(h.Users(func(file string) bool { return host.Under(file, "/mnt") })); got != "bash (pid 7)" {
		t.Errorf("got %s", got)
	}
}

func TestALongListIsCutAndCounted(t *testing.T) {
	for n, want := range map[int]string{0: "", 8: "0, 0, 0, 0, 0, 0, 0, 0", 1000: "0, 0, 0, 0, 0, 0, 0, 0, and 992 more"} {
		if got := host.Some(make([]int, n)); got != want {
			t.Errorf("%d: got %q", n, got)
		}
	}
}
