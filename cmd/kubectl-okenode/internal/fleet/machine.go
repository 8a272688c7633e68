// Package fleet reads the nodes' reports, and says how each machine stands.
package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"okenode/agent/report"
	"okenode/cmd/kubectl-okenode/internal/compute"
	"okenode/cmd/kubectl-okenode/internal/hostlist"
	"okenode/probes/host"
	"okenode/probes/result"
)

// maxReport leaves a later okenode room beyond today's 8 KiB.
const maxReport = 64 << 10

// Machine is a Node, an instance, or both. Its own text is clean; that of Node is not.
type Machine struct {
	Name        string `json:"name"`
	Hostname    string `json:"hostname,omitempty"`
	DisplayName string `json:"displayName,omitempty"`
	Verdict
	Instance      string    `json:"instance,omitempty"`
	InstanceState string    `json:"instanceState,omitempty"`
	Shape         string    `json:"shape,omitempty"`
	Version       string    `json:"okenodeVersion,omitempty"`
	Heartbeat     time.Time `json:"heartbeat,omitzero"`
	// Cordon is who has cordoned the Node: join, fault or mig for the daemon, roll, kept for a person to lift, or other.
	Cordon string `json:"cordon,omitempty"`
	// Roll is the command that has not finished with it.
	Roll string `json:"roll,omitempty"`

	Node    *corev1.Node  `json:"-"`
	Report  report.Report `json:"-"`
	Mark    Mark          `json:"-"`
	Receipt Receipt       `json:"-"`
	// Offer is whether the Node offers its GPUs. It has no state where that does not apply.
	Offer result.Finding `json:"-"`
	// Unread says why there is no Report, on a Node that has one.
	Unread result.Finding `json:"-"`

	// markIsBehind is set if Mark has news that the annotation lacks.
	markIsBehind bool
	created      time.Time
	order        hostlist.Name
}

// Read takes what a Node says, which may be anything.
func Read(node *corev1.Node) Machine {
	m := Machine{
		Name: node.Name, Node: node, Version: node.Annotations[report.VersionKey], Mark: markOf(node), order: hostlist.Split(node.Name),
		Heartbeat: condition(node, "GPUHealthy").LastHeartbeatTime.Time,
	}
	m.Report, m.Unread = readReport(node.Annotations[report.ReportKey], node.Annotations[report.PhaseKey])
	// The labels are those of OCI's cloud controller.
	m.Hostname, m.DisplayName = cmp.Or(m.Report.Hostname, node.Labels["hostname"]), cmp.Or(m.Report.DisplayName, node.Labels["displayName"])
	m.Instance, m.Shape = cmp.Or(strings.TrimPrefix(node.Spec.ProviderID, "oci://"), m.Report.Instance), cmp.Or(m.Report.Shape, node.Labels[corev1.LabelInstanceTypeStable])
	m.Receipt, m.Offer = receiptOf(node), offerOf(m)
	m.readCordon()
	if m.Mark.Stage != "" && m.Mark.Stage != Kept {
		m.Roll = m.Mark.Command + " (" + string(m.Mark.Stage) + ")"
	}
	cleanAll(reflect.ValueOf(&m).Elem())
	return m
}

func readReport(text, phase string) (r report.Report, unread result.Finding) {
	const remedy = "A running daemon writes it anew at once; see `okenode status` on the machine."
	var v host.Versioned
	switch {
	case text == "" && phase == "": // the daemon writes them together
	case len(text) > maxReport:
		unread = result.Failed.Because(ReasonReportUnreadable, "the report has %d bytes, and the limit is %d", len(text), maxReport).Fix(remedy)
	case json.Unmarshal([]byte(text), &r) == nil && r.Versioned == host.V1:
		return r, unread
	case json.Unmarshal([]byte(text), &v) == nil && v.Version > host.V1.Version:
		return report.Report{}, result.Warning.Because(ReasonReportNewer, "the report has format version %d, so only the phase and the conditions are read", v.Version).Fix("Upgrade kubectl-okenode.")
	default:
		unread = result.Failed.Because(ReasonReportUnreadable, "the annotation %s is not a report", report.ReportKey).Fix(remedy)
	}
	return report.Report{}, unread
}

// With adds what OCI says of the machine.
func (m Machine) With(i compute.Instance) Machine {
	m.Instance, m.InstanceState, m.DisplayName, m.Shape, m.created = Clean(i.ID), Clean(i.State), Clean(i.DisplayName), Clean(i.Shape), i.Created
	if m.Node == nil {
		m.Name = cmp.Or(m.DisplayName, m.Instance)
		m.order = hostlist.Split(m.Name)
	}
	return m
}

// Host is the name that a person knows it by.
func (m Machine) Host() string { return cmp.Or(m.Hostname, m.DisplayName, m.Name) }

func (m Machine) String() string {
	if m.Host() == m.Name {
		return m.Name
	}
	return fmt.Sprintf("%s (%s)", m.Name, m.Host())
}

// Managed reports whether okenode has ever written to the Node.
func (m Machine) Managed() bool {
	return m.Node != nil && (m.Version != "" || m.Node.Annotations[report.PhaseKey] != "" || m.Node.Annotations[report.ReportKey] != "")
}

// TakesPods reports whether the scheduler may use the Node, whatever okenode says of it.
func (m Machine) TakesPods() bool {
	return m.Cordon == "" && condition(m.Node, corev1.NodeReady).Status == corev1.ConditionTrue
}

// Silent reports whether the cluster has lost touch with kubelet.
func (m Machine) Silent() bool {
	return condition(m.Node, corev1.NodeReady).Status == corev1.ConditionUnknown
}

func condition(node *corev1.Node, name corev1.NodeConditionType) corev1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == name {
			return c
		}
	}
	return corev1.NodeCondition{Type: name, Status: corev1.ConditionUnknown, Reason: "NeverReported", Message: "the Node has no condition " + string(name)}
}
