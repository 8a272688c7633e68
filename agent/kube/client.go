package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"okenode/probes/cluster"
	"okenode/probes/httplimit"
)

const (
	component      = "okenode"
	requestTimeout = 20 * time.Second
	// maxReplyMiB is far above a full node's list of pods. A watch that passes it is started again.
	maxReplyMiB = 64
	// These bound a fight with another writer.
	requestsPerSecond = 1
	requestBurst      = 10
)

// Quiet stops client-go's own logging, for the process: the Reporter logs each failure once.
func Quiet() { klog.SetLogger(logr.Discard()) }

// client is one credential's connection. It knows core/v1 alone, as the Clientset costs 8 MiB.
type client struct {
	rest       *rest.RESTClient
	credential cluster.Credential
	// cordons and updates are the rate limits of the Reporter's writes to the Node. Those that cordon have
	// their own, as pods would land while one waited behind a busy report.
	cordons, updates *rate.Limiter
	// close drops the connections. CloseIdleConnections would miss one whose watch is still ending, for good.
	close func()
}

// codecs know only the kinds that a node reads or writes, and serve every connection.
var codecs = sync.OnceValue(func() runtime.NegotiatedSerializer {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion,
		&corev1.Node{}, &corev1.NodeList{}, &corev1.Pod{}, &corev1.PodList{}, &corev1.Event{}, &metav1.Status{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	return serializer.NewCodecFactory(scheme).WithoutConversion()
})

// connect has a transport of its own, which uses no proxy and which a rotation can drop.
func connect(credential cluster.Credential, fallback cluster.Settings) (*client, error) {
	config := &rest.Config{
		Host:      cmp.Or(credential.Server, fallback.URL()),
		APIPath:   "/api",
		UserAgent: component,
		ContentConfig: rest.ContentConfig{
			GroupVersion:         &corev1.SchemeGroupVersion,
			NegotiatedSerializer: codecs(),
		},
		TLSClientConfig: rest.TLSClientConfig{
			CAData: credential.CA, CertData: credential.Cert, KeyData: credential.Key,
		},
		QPS:   requestsPerSecond,
		Burst: requestBurst,
	}
	if len(config.CAData) == 0 {
		ca, err := cluster.ParseCA([]byte(fallback.CA))
		if err != nil {
			return nil, err
		}
		config.CAData = ca.PEM()
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	open, closeAll := context.WithCancel(context.Background())
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: requestTimeout}).DialContext(ctx, network, address)
		if err == nil {
			context.AfterFunc(open, func() { _ = conn.Close() })
		}
		return conn, err
	}
	c := &client{credential: credential, close: closeAll}
	c.cordons = rate.NewLimiter(requestsPerSecond, requestBurst)
	c.updates = rate.NewLimiter(requestsPerSecond, requestBurst)
	transport := &http.Transport{
		TLSClientConfig: tlsConfig, TLSHandshakeTimeout: requestTimeout, ForceAttemptHTTP2: true,
		DialContext: dial, ResponseHeaderTimeout: requestTimeout,
		HTTP2: &http.HTTP2Config{SendPingTimeout: time.Minute}, // finds a watch whose server has vanished
	}
	limited := httplimit.Transport{RoundTripper: transport, MiB: maxReplyMiB}
	c.rest, err = rest.RESTClientForConfigAndClient(config, &http.Client{Transport: limited})
	return c, err
}

// own selects the one Node that the credential may list.
func (c *client) own() *rest.Request {
	return c.rest.Get().Resource("nodes").Param("fieldSelector", "metadata.name="+c.credential.Node).MaxRetries(0)
}

// node returns the Node, or nil, and the version to watch from.
func (c *client) node(ctx context.Context) (*corev1.Node, string, error) {
	var list corev1.NodeList
	if err := c.own().Timeout(requestTimeout).Do(ctx).Into(&list); err != nil || len(list.Items) == 0 {
		return nil, list.ResourceVersion, err
	}
	return &list.Items[0], list.ResourceVersion, nil
}

func (c *client) watch(ctx context.Context, from string) (watch.Interface, error) {
	return c.own().Param("watch", "true").Param("resourceVersion", from).Watch(ctx)
}

// patch is how the Node is changed. Server-side apply would create a missing Node, without kubelet's taints.
func (c *client) patch(ctx context.Context, patch nodePatch) error {
	body, _ := json.Marshal(patch) // it holds nothing that cannot be marshalled
	return c.patching(body).Do(ctx).Error()
}

// patchAtOnce is patch without client-go's rate limit, whose wait nothing can cut short.
// It returns the Node as it then is.
func (c *client) patchAtOnce(ctx context.Context, patch nodePatch, subresource ...string) (*corev1.Node, error) {
	body, _ := json.Marshal(patch) // it holds nothing that cannot be marshalled
	var node corev1.Node
	err := c.patching(body, subresource...).Throttle(nil).Do(ctx).Into(&node)
	return &node, err
}

// patching tries once: after a Retry-After, client-go would send a state that has passed.
func (c *client) patching(body []byte, subresource ...string) *rest.Request {
	return c.rest.Patch(types.StrategicMergePatchType).
		Resource("nodes").Name(c.credential.Node).SubResource(subresource...).
		Param("fieldManager", component).Body(body).MaxRetries(0).Timeout(requestTimeout)
}

// nodePatch holds only what is to change. A nil label or annotation is removed.
type nodePatch struct {
	Metadata struct {
		Labels      map[string]*string `json:"labels,omitempty"`
		Annotations map[string]*string `json:"annotations,omitempty"`
		// ResourceVersion makes the patch fail if the Node has changed since.
		ResourceVersion string `json:"resourceVersion,omitempty"`
	} `json:"metadata,omitzero"`
	Spec struct {
		Unschedulable *bool `json:"unschedulable,omitempty"`
	} `json:"spec,omitzero"`
	Status struct {
		Conditions []corev1.NodeCondition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}
