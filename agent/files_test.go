package agent

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"okenode/bootstrap/step"
	"okenode/probes/host"
	"okenode/test/fakehost"
)

func TestTheFileQueueWritesWhatChangedSurvivesABadDiskAndEndsWithTheLatest(t *testing.T) {
	const good, bad = host.StateDir + "/good.json", host.StateDir + "/bad.json"
	h := fakehost.New(t, map[string]string{bad + "/": ""})
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		k := newFileQueue()
		ctx, stop := context.WithCancel(t.Context())
		go k.run(ctx, &step.Machine{Host: h.Host, Systemd: h}, zap.New(core))
		keep := func(path string, versions ...string) {
			for _, v := range versions {
				k.enqueue(path, []byte(v))
			}
			time.Sleep(time.Second)
		}
		want := func(path, content string) {
			t.Helper()
			if got := h.Text(path); got != content {
				t.Errorf("%s holds %q, want %q", path, got, content)
			}
		}
		keep(bad, "1")
		keep(good, "1", "2")
		want(good, "2")

		h.WriteFile(good, "not written again")
		keep(good, "2")
		want(good, "not written again")
		if logs.Len() != 1 {
			t.Errorf("one file that cannot be written was logged as %v", logs.All())
		}

		h.Remove(bad)
		time.Sleep(2 * storeRetry)
		want(bad, "1")

		k.enqueue(good, []byte("3"))
		stop()
		synctest.Wait()
		want(good, "3")
	})
}
