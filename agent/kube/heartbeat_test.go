package kube

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"okenode/agent/report"
)

// written returns the i-th Node of a fleet as it is stored after a write now.
func written(i int) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("10.0.%d.%d", i/250, i%250)}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: "GPUHealthy", LastHeartbeatTime: metav1.Now().Rfc3339Copy()}}
	return node
}

func TestHeartbeatsOfNodesThatWroteTogetherAreEvenFromTheFirstAndStaySo(t *testing.T) {
	const nodes, hours, bucket, latency = 500, 24, 30 * time.Second, 1500 * time.Millisecond
	var buckets [hours * time.Hour / bucket]int
	for i := range nodes {
		synctest.Test(t, func(t *testing.T) { // each bubble's clock starts in the same second
			start, writes := time.Now().Add(minQuiet), 0
			for {
				time.Sleep(untilHeartbeat(written(i)))
				at := int(time.Since(start) / bucket)
				if at >= len(buckets) {
					break
				}
				buckets[at]++
				writes++
				time.Sleep(latency) // a slow write must not make it drift
			}
			if writes > 12*hours {
				t.Fatalf("node %d writes %d times in %d hours", i, writes, hours)
			}
		})
	}
	mean := int(nodes * bucket / report.Heartbeat)
	if least, most := slices.Min(buckets[:]), slices.Max(buckets[:]); least < mean/2 || most > mean*3/2 {
		t.Errorf("%v sees from %d to %d heartbeats, and the mean is %d", bucket, least, most, mean)
	}
}

func TestTheHeartbeatAfterAnyWriteIsNeitherAtOnceNorStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for range report.Heartbeat / time.Second {
			for i := range 500 {
				// What is left before it is stale covers two minutes without the API server, and the wait after them.
				if left := untilHeartbeat(written(i)); left < minQuiet || left+2*time.Minute+maxBackoff > report.StaleAfter {
					t.Fatalf("node %d writes at %v, and next after %v", i, time.Now(), left)
				}
			}
			time.Sleep(time.Second)
		}
	})
}
