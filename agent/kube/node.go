package kube

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"okenode/agent/lifecycle"
	"okenode/agent/report"
	"okenode/agent/request"
	"okenode/probes/cluster"
	"okenode/probes/host"
)

// Node is this machine's Node, for one question at a time.
type Node struct {
	Kubelet cluster.Kubelet
	Cluster cluster.Settings
	// Instance, if set, keeps a MIG change from another instance's Node.
	Instance string
}

// Standing is how the cluster sees the machine.
type Standing struct {
	Name             string
	Exists, Cordoned bool
	// CordonedBy is our mark, or report.CordonOther.
	CordonedBy string
	// Annotations are those about the cordon.
	Annotations map[string]string
	// Pods are those that a drain would evict, as namespace/name.
	Pods           []string
	KubeletVersion string
	// Marked is set while the Node has an annotation or a condition of ours.
	Marked bool
}

// Empty reports whether the Node is cordoned for now, and has only the pods that a drain leaves.
func (s Standing) Empty() bool { return s.Cordoned && len(s.Pods) == 0 }

// Drained reports whether the Node is empty and stays so. A cordon that the daemon lifts by itself is no drain.
func (s Standing) Drained() bool { return s.Empty() && !lifecycle.LiftsByItself(s.CordonedBy) }

// Cordon returns what the decision about the cordon would start from.
func (s Standing) Cordon() lifecycle.Node {
	n := lifecycle.Node{Name: s.Name, Retaken: s.CordonedBy == lifecycle.Other}
	n.Cordon, n.Record = lifecycle.Read(s.Cordoned, s.Annotations)
	return n
}

var annotationKeys = []string{
	report.PhaseKey, report.VersionKey, report.ReportKey, report.LabelsKey, lifecycle.MarkKey, lifecycle.RecordKey,
	request.Key, request.CardKey,
}

func (n Node) with(do func(*client) error) error {
	credential, err := n.Kubelet.Credential()
	if err != nil {
		return err
	}
	if n.Kubelet.Host.Offline() {
		return errors.New("a captured tree has no cluster to ask")
	}
	c, err := connect(credential, n.Cluster)
	if err != nil {
		return err
	}
	defer c.close()
	return do(c)
}

var standingQuery = host.Query[Standing]{ID: "node.standing"}

// Look fails with cluster.ErrNotJoined on a machine that is no node.
func (n Node) Look(ctx context.Context) (Standing, error) {
	return ask(ctx, n, standingQuery, Node.look)
}

// ask answers a query with one of Node's methods.
func ask[T any](ctx context.Context, n Node, query host.Query[T],
	do func(Node, context.Context) (T, error),
) (T, error) {
	return query.Get(n.Kubelet.Host, "", func(h *host.Host) (T, error) {
		n.Kubelet.Host = h
		return do(n, ctx)
	})
}

func (n Node) look(ctx context.Context) (Standing, error) {
	var s Standing
	err := n.with(func(c *client) error {
		s.Name = c.credential.Node
		node, _, err := c.node(ctx)
		if err != nil {
			return err
		}
		// The pods come second: once it is cordoned, none is added.
		if s.Pods, err = c.evictable(ctx); err != nil || node == nil {
			return err
		}
		s.Exists, s.Cordoned, s.KubeletVersion = true, node.Spec.Unschedulable, node.Status.NodeInfo.KubeletVersion
		s.CordonedBy = cordonOf(node).CordonedBy()
		s.Annotations = map[string]string{
			lifecycle.MarkKey:   node.Annotations[lifecycle.MarkKey],
			lifecycle.RecordKey: node.Annotations[lifecycle.RecordKey],
		}
		s.Marked = hasOurMarks(node)
		return nil
	})
	return s, err
}

func hasOurMarks(node *corev1.Node) bool {
	hasAnnotation := func(key string) bool { return node.Annotations[key] != "" }
	hasCondition := func(name string) bool { return conditionOf(node, name).Type != "" }
	return slices.ContainsFunc(annotationKeys, hasAnnotation) ||
		slices.ContainsFunc(report.ConditionNames(), hasCondition)
}

// pods returns the Node's, but for those that have ended.
func (c *client) pods(ctx context.Context) (pods corev1.PodList, err error) {
	selector := "spec.nodeName=" + c.credential.Node + ",status.phase!=Succeeded,status.phase!=Failed"
	err = c.rest.Get().Resource("pods").Param("fieldSelector", selector).Timeout(requestTimeout).Do(ctx).Into(&pods)
	return pods, err
}

func (c *client) evictable(ctx context.Context) (names []string, err error) {
	pods, err := c.pods(ctx)
	for i, pod := range pods.Items {
		if drainEvicts(&pods.Items[i]) {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	return names, err
}

// ServerVersion asks with kubelet's credential, as a cluster may not tell strangers.
func (n Node) ServerVersion(ctx context.Context) (string, error) {
	var info struct{ GitVersion string }
	err := n.with(func(c *client) error {
		body, err := c.rest.Get().AbsPath("/version").Timeout(requestTimeout).DoRaw(ctx)
		if err != nil {
			return err
		}
		return json.Unmarshal(body, &info)
	})
	return info.GitVersion, err
}

// Clear removes our annotations, conditions and hardware labels. A cordon stays on, whoever set it.
func (n Node) Clear(ctx context.Context) error {
	var annotations, conditions []string
	for _, key := range annotationKeys {
		annotations = append(annotations, `"`+key+`":null`)
	}
	for _, ours := range report.ConditionNames() {
		conditions = append(conditions, `{"type":"`+ours+`","$patch":"delete"}`)
	}
	patch := `{"metadata":{"annotations":{` + strings.Join(annotations, ",") + `}},` +
		`"status":{"conditions":[` + strings.Join(conditions, ",") + `]}}`
	return n.with(func(c *client) error {
		node, _, err := c.node(ctx)
		if err != nil {
			return err
		}
		if node != nil && node.Annotations[report.LabelsKey] != "" {
			if err := c.patch(ctx, relabel(node, nil, nil)); err != nil {
				return err
			}
		}
		return c.patching([]byte(patch), "status").Do(ctx).Error()
	})
}
