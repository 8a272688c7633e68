package kube

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/probes/cluster"
	"okenode/probes/host"
)

// usedUpClient may cordon, and must wait a day for any other write. A stand-in for the API server takes its patches.
func usedUpClient(t *testing.T) (*client, <-chan string) {
	patches := make(chan string, 2)
	standIn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		patches <- string(body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"kind":"Node","apiVersion":"v1"}`)
	}))
	t.Cleanup(standIn.Close)
	usedUp, err := rest.RESTClientFor(&rest.Config{
		Host:          standIn.URL,
		ContentConfig: rest.ContentConfig{GroupVersion: &corev1.SchemeGroupVersion, NegotiatedSerializer: codecs()},
		RateLimiter:   flowcontrol.NewFakeNeverRateLimiter(),
	})
	if err != nil {
		t.Fatal(err)
	}
	c := &client{rest: usedUp, credential: cluster.Credential{Node: "a"}}
	c.cordons, c.updates = rate.NewLimiter(rate.Inf, 1), rate.NewLimiter(rate.Every(24*time.Hour), 1)
	c.updates.Allow()
	return c, patches
}

func reportedNode() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{report.VersionKey: "1"}}}
}

func TestACordonDoesNotWaitForTheRateLimitThatReportsHaveUsedUp(t *testing.T) {
	c, patches := usedUpClient(t)
	faulty := lifecycle.Machine{Holds: lifecycle.Holds{{Owner: "gpu.xid", Kind: lifecycle.CheckFailed, Cause: "Xid79"}}}
	r := Reporter{Policy: lifecycle.Always}
	if _, err := r.applyDecision(t.Context(), c, reportedNode(), faulty); err != nil {
		t.Fatal(err)
	}
	if patch := <-patches; !strings.Contains(patch, `"unschedulable":true`) {
		t.Errorf("the patch is %s", patch)
	}
}

func TestAReportThatWaitsForTheRateLimitGivesWayToAFault(t *testing.T) {
	c, patches := usedUpClient(t)
	intents, sightings := make(chan Intent), make(chan Sighting)
	r := Reporter{Link: Link{Intents: intents, Sightings: sightings}, events: &recorder{}}
	r.Kubelet.Host = &host.Host{Root: t.TempDir()}
	r.intent.Report.Phase = report.Ready
	go func() {
		close((<-sightings).Taken)
		time.Sleep(50 * time.Millisecond) // for the report to begin its wait
		intents <- Intent{Report: report.Report{Phase: report.Unhealthy}}
	}()

	node, err := r.reconcile(t.Context(), c, reportedNode())
	if node == nil || err != nil || len(patches) > 0 {
		t.Fatalf("the round has sent %d patches, and returns %v, %v", len(patches), node, err)
	}
	if r.intent.Report.Phase != report.Unhealthy || !r.intentIsNew {
		t.Errorf("no round is due for the fault; the phase is %s", r.intent.Report.Phase)
	}
}

func TestAReportThatKeepsChangingLosesNoTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		intents, limit := make(chan Intent), rate.NewLimiter(1, 1)
		limit.Allow()
		go func() {
			for range 9 {
				time.Sleep(100 * time.Millisecond)
				intents <- Intent{}
			}
		}()
		r, start, gaveWay := Reporter{Link: Link{Intents: intents}}, time.Now(), 0
		for r.awaitTurn(t.Context(), limit) != nil {
			gaveWay++
		}
		if waited := time.Since(start).Round(time.Millisecond); waited != time.Second || gaveWay != 9 {
			t.Errorf("it has given way %d times, and waited for %v", gaveWay, waited)
		}
	})
}
