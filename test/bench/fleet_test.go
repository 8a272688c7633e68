package bench

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"okenode/agent/report"
	"okenode/probes/result"
	"okenode/test/cluster"
	"okenode/test/standin/fleet"
)

const (
	fleetSize  = 1000
	smallSize  = 100
	outage     = 2 * time.Minute
	retryAfter = 10 * time.Second
)

// machines is a fleet with an API server of its own.
type machines struct {
	*fleet.Fleet
	api *cluster.Cluster
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func startFleet(b *testing.B, size int) machines {
	api, err := cluster.Start(b.Context(), b.TempDir(), cluster.Options{})
	must(b, err)
	b.Cleanup(api.Close)
	return machines{fleet.Start(b, api, fleet.Options{Size: size, Delay: 200 * time.Millisecond}), api}
}

// BenchmarkFleet has real reporters, each with its own certificate and connection, that start in the same second.
func BenchmarkFleet(b *testing.B) {
	f := startFleet(b, fleetSize)
	b.Run("Heartbeats", f.heartbeats)
	b.Run("Outage", func(b *testing.B) { f.without(b, func() {}, func() {}) })
	b.Run("TooManyRequests", f.tooManyRequests)
	b.Run("Status", f.status)
}

// requests is the API server's own count, for Nodes and events. It counts a watch when that ends.
func (f machines) requests(b *testing.B) (writes, reads float64) {
	metrics, err := f.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
	must(b, err)
	for line := range strings.Lines(string(metrics)) {
		has := func(label string) bool { return strings.Contains(line, label) }
		if !strings.HasPrefix(line, "apiserver_request_total{") || !has(`resource="nodes"`) && !has(`resource="events"`) {
			continue
		}
		count, err := strconv.ParseFloat(strings.Fields(line)[1], 64)
		if must(b, err); has(`verb="GET"`) || has(`verb="LIST"`) || has(`verb="WATCH"`) {
			reads += count
		} else {
			writes += count
		}
	}
	return writes, reads
}

// heartbeats counts over one whole interval, from a minute after the start.
func (f machines) heartbeats(b *testing.B) {
	const bucket = 30 * time.Second
	time.Sleep(time.Until(f.Started.Add(time.Minute)))
	began := time.Now()
	firstWrites, firstReads := f.requests(b)
	writes, reads := firstWrites, firstReads
	var buckets []float64
	for at := bucket; at <= report.Heartbeat; at += bucket {
		time.Sleep(time.Until(began.Add(at)))
		before := writes
		writes, reads = f.requests(b)
		buckets = append(buckets, writes-before)
	}
	for _, m := range f.Machines {
		for _, c := range m.Node().Status.Conditions {
			if age := time.Since(c.LastHeartbeatTime.Time); c.Type == "GPUHealthy" && age > report.StaleAfter {
				b.Errorf("the last heartbeat of %s is %v old", m.Name, age)
			}
		}
	}
	nodeHours := fleetSize * report.Heartbeat.Hours()
	b.Logf("writes in each %v: %v", bucket, buckets)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((writes-firstWrites)/nodeHours, "writes/node-hour")
	b.ReportMetric(slices.Max(buckets)*float64(len(buckets))/(writes-firstWrites), "peak/mean")
	b.ReportMetric((reads-firstReads)/nodeHours, "reads/node-hour")
}

// without kills the API server, and changes every machine's state three times before it is back.
// The time is from when it is ready until the watch has shown every latest report.
func (f machines) without(b *testing.B, killed, restarting func()) {
	f.api.StopAPI()
	killed()
	last := func(m *fleet.Machine) result.Finding {
		return result.Warning.Because(result.Reason{Code: "PortFlapping"}, "%s in %s", m.Host, b.Name())
	}
	for _, change := range []func(*fleet.Machine){
		func(m *fleet.Machine) { m.Set("gpu.xid", f.Xid79) },
		func(m *fleet.Machine) { m.Heal("gpu.xid") },
		func(m *fleet.Machine) { m.Set("rdma.flaps", last(m)) },
		func(*fleet.Machine) {},
	} {
		for _, m := range f.Machines {
			change(m)
		}
		time.Sleep(outage / 4)
	}
	restarting()
	must(b, f.api.StartAPI(b.Context()))
	back, lost := time.Now(), slices.Clone(f.Machines)
	for len(lost) > 0 && time.Since(back) < patience {
		time.Sleep(100 * time.Millisecond)
		lost = slices.DeleteFunc(lost, func(m *fleet.Machine) bool {
			return strings.Contains(m.Node().Annotations[report.ReportKey], last(m).Message) && m.Reported()
		})
	}
	took := time.Since(back)
	if len(lost) > 0 {
		stored, err := f.Client.CoreV1().Nodes().Get(b.Context(), lost[0].Name, metav1.GetOptions{})
		must(b, err)
		b.Errorf("%d reports never arrived. %s says %+v, and its Node has %s", len(lost), stored.Name, lost[0].Report().Find(report.NodeCheck).Finding, stored.Annotations)
	}
	writes, _ := f.requests(b)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(lost)), "lost")
	b.ReportMetric(took.Seconds(), "last-s")
	b.ReportMetric(writes/fleetSize, "writes/node")
}

// tooManyRequests puts a stand-in on the API server's port, which refuses everything as priority and
// fairness does. The real one cannot be told to: a level with no seats still serves one request at a time.
func (f machines) tooManyRequests(b *testing.B) {
	var mu sync.Mutex
	requests, early, refused := 0, 0, map[string]time.Time{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if who := r.TLS.PeerCertificates[0].Subject.CommonName; strings.HasPrefix(who, "system:node:") {
			if requests++; time.Since(refused[who]) < retryAfter {
				early++
			}
			refused[who] = time.Now()
		}
		w.Header().Set("Retry-After", fmt.Sprint(retryAfter.Seconds()))
		http.Error(w, "Too many requests, please try again later.", http.StatusTooManyRequests)
	}))
	certificate, err := f.api.ServingCertificate()
	must(b, err)
	server.TLS, server.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAnyClientCert}, true
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	f.without(b, func() {
		must(b, server.Listener.Close())
		server.Listener, err = net.Listen("tcp", strings.TrimPrefix(f.api.URL, "https://"))
		must(b, err)
		server.StartTLS()
	}, server.Close)
	if early > 0 || len(refused) != fleetSize {
		b.Errorf("%d nodes were refused, and %d requests came before their Retry-After", len(refused), early)
	}
	b.ReportMetric(float64(requests)/fleetSize, "refused/node")
}
