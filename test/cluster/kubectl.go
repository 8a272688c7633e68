package cluster

import (
	"context"
	"crypto/rand"
	"strings"

	"okenode/test/lab/process"
)

// Kubectl runs kubectl as the administrator and returns its standard output.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	return c.kubectl(ctx, "", args...)
}

// Apply applies a YAML or JSON manifest.
func (c *Cluster) Apply(ctx context.Context, manifest string) error {
	_, err := c.kubectl(ctx, manifest, "apply", "--validate=false", "--filename=-")
	return err
}

// BootstrapToken makes a token with which a kubelet can ask for its certificate.
func (c *Cluster) BootstrapToken(ctx context.Context) (string, error) {
	random := strings.ToLower(rand.Text())
	id, secret := random[:6], random[6:22]
	_, err := c.Kubectl(ctx, "create", "secret", "generic", "bootstrap-token-"+id,
		"--namespace=kube-system", "--type=bootstrap.kubernetes.io/token",
		"--from-literal=token-id="+id, "--from-literal=token-secret="+secret,
		"--from-literal=usage-bootstrap-authentication=true")
	return id + "." + secret, err
}

func (c *Cluster) kubectl(ctx context.Context, input string, args ...string) (string, error) {
	program, err := Program(ctx, "kubectl")
	if err != nil {
		return "", err
	}
	cmd := process.Command(ctx, program,
		append([]string{"--kubeconfig=" + c.Kubeconfig, "--cache-dir=" + c.path("kubectl-cache")}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	return process.Output(cmd)
}
