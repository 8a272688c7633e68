package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"okenode/bootstrap/mig"
	"okenode/probes/host"
)

var (
	labelsQuery = host.Query[labelled]{ID: "node.labels"}
	podsQuery   = host.Query[[]mig.Pod]{ID: "node.pods"}
)

// Labels returns the Node's, and whether it is cordoned.
func (n Node) Labels(ctx context.Context) (labels map[string]string, cordoned bool, err error) {
	found, err := ask(ctx, n, labelsQuery, Node.labels)
	return found.Labels, found.Cordoned, err
}

type labelled struct {
	Labels   map[string]string
	Cordoned bool
}

func (n Node) labels(ctx context.Context) (found labelled, err error) {
	err = n.with(func(c *client) error {
		node, _, err := c.node(ctx)
		if err != nil {
			return err
		}
		if node == nil {
			return fmt.Errorf("there is no Node %s", c.credential.Node)
		}
		if id := otherInstance(node, n.Instance); id != "" {
			return fmt.Errorf("the Node %s belongs to %s", node.Name, id)
		}
		found = labelled{map[string]string{}, node.Spec.Unschedulable}
		maps.Copy(found.Labels, node.Labels)
		return nil
	})
	return found, err
}

// Allocatable counts the GPUs and MIG devices that the scheduler sees.
func (n Node) Allocatable(ctx context.Context) (count int, err error) {
	err = n.with(func(c *client) error {
		node, _, err := c.node(ctx)
		if node == nil {
			return err
		}
		for name, amount := range node.Status.Allocatable {
			if mig.IsGPU(string(name)) {
				count += int(amount.Value())
			}
		}
		return nil
	})
	return count, err
}

// Label sets labels, and removes those that are empty.
func (n Node) Label(ctx context.Context, labels map[string]string) error {
	var patch nodePatch
	patch.Metadata.Labels = map[string]*string{}
	for key, value := range labels {
		patch.Metadata.Labels[key] = orRemoved(value)
	}
	return n.with(func(c *client) error {
		return c.patch(ctx, patch)
	})
}

// Pods returns the Node's, but for those that have ended.
func (n Node) Pods(ctx context.Context) ([]mig.Pod, error) {
	return ask(ctx, n, podsQuery, Node.pods)
}

func (n Node) pods(ctx context.Context) (pods []mig.Pod, err error) {
	err = n.with(func(c *client) error {
		list, err := c.pods(ctx)
		for i, p := range list.Items {
			pod := mig.Pod{Namespace: p.Namespace, Name: p.Name, Selector: p.Spec.NodeSelector, HasGPU: hasGPU(p.Spec)}
			if owner := metav1.GetControllerOf(&list.Items[i]); owner != nil && owner.Kind == "DaemonSet" {
				pod.DaemonSet = owner.Name
			}
			pods = append(pods, pod)
		}
		return err
	})
	return pods, err
}

// hasGPU counts any resource claim, since a node may not read what one is for.
func hasGPU(spec corev1.PodSpec) bool {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for name, amount := range container.Resources.Limits {
			if !amount.IsZero() && mig.IsGPU(string(name)) {
				return true
			}
		}
	}
	return len(spec.ResourceClaims) > 0
}

// Delete is for a DaemonSet's pod, which comes back.
func (n Node) Delete(ctx context.Context, pod mig.Pod) error {
	return n.with(func(c *client) error {
		err := c.rest.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
			Timeout(requestTimeout).Do(ctx).Error()
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}
