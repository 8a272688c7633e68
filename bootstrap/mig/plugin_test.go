package mig

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	specs "okenode/probes/gpu/cdi"
	"okenode/probes/gpu/layout"
)

// offer has kubelet note a plugin's devices, at the test's own time.
func (m *machine) offer(ids []string) {
	list, _ := json.Marshal(ids)
	m.WriteFile(checkpointPath, `{"Data":{"RegisteredDevices":{"nvidia.com/mlnxnics":["a"],"nvidia.com/gpu":`+string(list)+`}}}`)
	if err := os.Chtimes(m.Path(checkpointPath), time.Now(), time.Now()); err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) migDevices() []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(maps.Values(specs.Names(m.Order())))), func(uuid string) bool { return uuid[:4] != "MIG-" })
}

func (n *node) Allocatable(context.Context) (int, error) { return n.allocatable(), nil }

func TestChangeLastsUntilTheSchedulerCountsThePluginsNewDevices(t *testing.T) {
	const never = time.Hour
	for name, c := range map[string]struct {
		before                 []string
		share                  string
		offered, counted, want time.Duration
	}{
		"no plugin":                 {nil, "", never, never, 0},
		"a plugin that comes back":  {[]string{"GPU-old"}, "", 20 * time.Second, 30 * time.Second, 30 * time.Second},
		"one that offers shares":    {[]string{"GPU-old::0"}, "::0", 20 * time.Second, 20 * time.Second, 20 * time.Second},
		"one that keeps the old":    {[]string{"GPU-old"}, "", never, 0, pluginWait},
		"a Node that keeps the old": {[]string{"GPU-old"}, "", 0, never, pluginWait},
		"a count that was the same": {[]string{"GPU-old"}, "", 40 * time.Second, 0, 40 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			onTwo(t, "", func(t *testing.T, m *machine) {
				m.offer(c.before)
				m.restart()
				m.set(layout.ConfigLabel, "all-3g.40gb")
				start := time.Now()
				m.allocatable = func() int {
					if time.Since(start) < c.counted {
						return 2
					}
					return 4
				}
				defer time.AfterFunc(c.offered+time.Millisecond, func() {
					ids := m.migDevices()
					for i := range ids {
						ids[i] += c.share
					}
					m.offer(ids)
				}).Stop()
				verdict := map[bool]string{false: "ok", true: "warning DevicesNotOffered"}[c.want == pluginWait]
				m.expect(m.daemon.Pass(t.Context())[0], verdict, halves)
				if took := time.Since(start); took < c.want || took > c.want+2*poll {
					t.Errorf("the change took %v on the test's clock, want %v", took, c.want)
				}
				m.has(halves, success)
				m.offer(m.migDevices())
				m.allocatable = func() int { return 4 }
				m.pass("ok", halves)
			})
		})
	}
}
