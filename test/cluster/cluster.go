// Package cluster runs a real Kubernetes control plane on loopback.
package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"okenode/test/lab/process"
)

const startLimit = 2 * time.Minute

//go:embed bootstrap-rbac.yaml
var bootstrapRBAC string

// Options says what to run beyond etcd and kube-apiserver.
type Options struct {
	// Controllers adds the scheduler and the controller manager, which
	// approves and signs kubelets' certificates.
	Controllers bool
	// Addresses are the IPs in the serving certificate besides 127.0.0.1.
	Addresses []string
}

// Cluster is a running control plane.
type Cluster struct {
	CA         []byte // PEM
	URL        string // https://127.0.0.1:Port
	Port       int
	Kubeconfig string // path of the administrator's

	dir       string
	etcdURL   string
	authority tls.Certificate
	api       *process.Server
	others    []*process.Server
}

// Start returns a control plane that is ready, with its data and logs in dir.
// It runs until Close: ctx bounds only the start.
func Start(ctx context.Context, dir string, opts Options) (*Cluster, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if err := c.start(ctx, opts); err != nil {
		c.Close()
		return nil, fmt.Errorf("cannot start the control plane: %w", err)
	}
	return c, nil
}

// Close ends every server. The folder stays.
func (c *Cluster) Close() {
	c.StopAPI()
	for _, server := range c.others {
		server.Kill()
	}
}

// StopAPI kills the API server, for an outage.
func (c *Cluster) StopAPI() {
	c.api.Kill()
	c.api = nil
}

// StartAPI brings the API server back on its port, and waits until it is ready.
func (c *Cluster) StartAPI(ctx context.Context) (err error) {
	if c.api != nil {
		return errors.New("the API server is already running")
	}
	c.api, err = c.run(ctx, "kube-apiserver",
		"--etcd-servers="+c.etcdURL, "--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", c.Port),
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--allow-privileged",
		"--tls-cert-file=server.pem", "--tls-private-key-file=server.pem", "--client-ca-file=ca.crt",
		"--authorization-mode=Node,RBAC", "--enable-bootstrap-token-auth",
		"--enable-admission-plugins=NodeRestriction,ExtendedResourceToleration",
		"--service-account-key-file=ca.key", "--service-account-signing-key-file=ca.key",
		"--service-account-issuer=https://lab.invalid", "--service-cluster-ip-range=198.51.100.0/24")
	if err != nil {
		return err
	}
	return c.await(ctx, c.api, "/readyz", "/api/v1/namespaces/default")
}

func (c *Cluster) start(ctx context.Context, opts Options) error {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	// An install takes long enough for someone else to take the ports.
	if _, err := Program(ctx, "kube-apiserver"); err != nil {
		return err
	}
	ports, err := process.FreePorts(3)
	if err != nil {
		return err
	}
	c.Port, c.URL = ports[0], fmt.Sprint("https://127.0.0.1:", ports[0])
	c.etcdURL = fmt.Sprint("http://127.0.0.1:", ports[1])
	if err := c.writeCredentials(opts.Addresses); err != nil {
		return err
	}
	peerURL := fmt.Sprint("http://127.0.0.1:", ports[2])
	etcd, err := c.run(ctx, "etcd", "--data-dir=etcd", "--initial-cluster=default="+peerURL,
		"--listen-client-urls="+c.etcdURL, "--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL,
		"--heartbeat-interval=20", "--election-timeout=100")
	if err != nil {
		return err
	}
	c.others = append(c.others, etcd)
	if err := c.StartAPI(ctx); err != nil || !opts.Controllers {
		return err
	}
	return c.startControllers(ctx)
}

func (c *Cluster) startControllers(ctx context.Context) error {
	manager, err := c.run(ctx, "kube-controller-manager", "--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false",
		"--service-account-private-key-file=ca.key", "--root-ca-file=ca.crt", "--flex-volume-plugin-dir=flex",
		"--cluster-signing-cert-file=ca.crt", "--cluster-signing-key-file=ca.key")
	if err != nil {
		return err
	}
	c.others = append(c.others, manager)
	scheduler, err := c.run(ctx, "kube-scheduler", "--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false")
	if err != nil {
		return err
	}
	c.others = append(c.others, scheduler)
	if err := c.Apply(ctx, bootstrapRBAC); err != nil {
		return err
	}
	return c.await(ctx, manager, "/api/v1/namespaces/default/serviceaccounts/default")
}

func (c *Cluster) run(ctx context.Context, name string, args ...string) (*process.Server, error) {
	program, err := Program(ctx, name)
	if err != nil {
		return nil, err
	}
	return process.Start(c.dir, program, args...)
}

// await waits until the API has each path. Polling with kubectl would take a core from the servers.
func (c *Cluster) await(ctx context.Context, server *process.Server, paths ...string) error {
	admin, err := tls.LoadX509KeyPair(c.path("admin.pem"), c.path("admin.pem"))
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AddCert(c.authority.Leaf)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{admin}}}
	defer transport.CloseIdleConnections()

	return server.Await(ctx, startLimit, func(ctx context.Context) error {
		for _, path := range paths {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL+path, nil)
			if err != nil {
				return err
			}
			response, err := transport.RoundTrip(request)
			if err != nil {
				return err
			}
			if err := response.Body.Close(); err != nil {
				return err
			}
			if response.StatusCode != http.StatusOK {
				return fmt.Errorf("%s: %s", path, response.Status)
			}
		}
		return nil
	})
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }
