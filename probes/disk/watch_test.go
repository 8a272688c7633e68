package disk

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"okenode/probes/internal/probetest"
	"okenode/test/fakehost"
)

func TestUnmountOfADirectoryOfTheNodeIsNoticed(t *testing.T) {
	fakehost.WithOwnMounts(t, func(t *testing.T) {
		h := fakehost.New(t, files{"/proc/": "", "/var/lib/kubelet/": ""})
		h.SmallDisk("/mnt/nvme")
		array, kubelet := h.Path("/mnt/nvme"), h.Path("/var/lib/kubelet")
		// The real mount table is the one that tells of changes, and it has this process's own paths.
		h.WriteFile(RecordFile.Path, fmt.Sprintf(`{"version": 1, "mountPoint": %q, "binds": [%q]}`, array, kubelet))
		proc := h.Path("/proc")
		probetest.Must(t, syscall.Mount("/proc", proc, "", syscall.MS_BIND|syscall.MS_REC, ""))
		t.Cleanup(func() { probetest.Must(t, syscall.Unmount(proc, syscall.MNT_DETACH)) })

		probetest.Must(t, syscall.Mount(array, kubelet, "", syscall.MS_BIND, ""))

		changed, ended := make(chan struct{}, 1), make(chan error, 1)
		go func() { ended <- WatchMounts(t.Context(), h.Host, func() { changed <- struct{}{} }) }()
		select {
		case <-changed: // the first call is for what happened before the watch began
		case err := <-ended:
			t.Fatal(err)
		}
		probetest.Must(t, syscall.Unmount(kubelet, 0))
		select {
		case <-changed:
		case <-time.After(time.Minute):
			t.Error("the unmount was not noticed")
		}
	})
}

func TestAWatchOfMountsThatNeverChangeEndsWithItsContext(t *testing.T) {
	h := fakehost.New(t, files{"/proc/self/mountinfo": ""})
	ctx, stop := context.WithTimeout(t.Context(), 2*watchGap) // by then it is in its poll
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- WatchMounts(ctx, h.Host, func() {}) }()
	select {
	case err := <-ended:
		probetest.Must(t, err)
	case <-time.After(time.Minute):
		t.Error("the watch has outlived its context")
	}
}
