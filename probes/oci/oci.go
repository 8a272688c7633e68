// Package oci asks OCI's API as the instance. A child holds the SDK, which would double the
// daemon's memory and whose constructor cannot be stopped.
package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
	"okenode/probes/state"
)

// ClusterFile is the stored Cluster.
var ClusterFile = state.Of[Cluster](state.Cluster)

const (
	// EndpointVariable replaces the services' addresses, as in Oracle's CLI.
	EndpointVariable = "OCI_CLI_ENDPOINT"
	// AuthVariable replaces that of the service that gives an instance its token, as in the SDK.
	AuthVariable = "OCI_SDK_AUTH_CLIENT_REGION_URL"

	// Deadline is for one question, with the SDK's constructor and every retry.
	Deadline = 25 * time.Second
)

// Cluster is what a node must know of an OKE cluster.
type Cluster struct {
	host.Versioned
	ID                string `json:"id"`
	Endpoint          string `json:"endpoint"`
	CA                string `json:"ca"`
	KubernetesVersion string `json:"kubernetesVersion"`
}

// Event is maintenance that Oracle has scheduled or begun.
type Event struct {
	State, Action, Reason string
	Start                 time.Time
	CanReschedule         bool
}

// Answer is what the child prints.
type Answer struct {
	Problem result.Finding `json:",omitzero"`
	Cluster Cluster        `json:",omitzero"`
	Events  []Event        `json:",omitempty"`
}

var canSignQuery = host.Query[bool]{ID: "oci.can-sign", NeedsMachine: true}

// IsInstance reports whether the machine can sign as an instance. Off OCI it has to be told where each service is.
func IsInstance(h *host.Host) bool {
	is, _ := canSignQuery.Get(h, "", func(h *host.Host) (bool, error) {
		return instance.OnOCI(h) || os.Getenv(instance.URLVariable) != "" && os.Getenv(AuthVariable) != "" && os.Getenv(EndpointVariable) != "", nil
	})
	return is
}

// API asks through the child, one question at a time.
type API struct {
	Host *host.Host
	// Proxy is the child's environment for one.
	Proxy []string

	child host.Child
	// last is the check's latest verdict from an answer.
	last result.Finding
}

func (a *API) ask(ctx context.Context, question ...string) (answer Answer, err error) {
	if !IsInstance(a.Host) {
		return answer, instance.ErrNotOCI
	}
	return host.Ask(a.Host, "oci "+strings.Join(question, " "), func(*host.Host) (Answer, error) { return a.askChild(ctx, question) })
}

func (a *API) askChild(ctx context.Context, question []string) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, Deadline+2*time.Second)
	defer cancel()
	a.child.Env = a.Proxy
	stdout, stderr, err := a.child.Run(ctx, append([]string{host.ChildPath("okenode-oci")}, question...))
	if err == nil {
		err = json.Unmarshal(stdout, &answer)
	}
	if err != nil {
		return answer, result.Waiting.Because(ReasonOCIUnavailable, "okenode-oci gives no answer: %v %s", err, result.Plain(string(stderr), 300)).Err()
	} else if answer.Problem.State != "" {
		return answer, answer.Problem.Redacted().Err()
	}
	return answer, nil
}

// Cluster fails with a finding, or with instance.ErrNotOCI.
func (a *API) Cluster(ctx context.Context, id string) (Cluster, error) {
	answer, err := a.ask(ctx, "cluster", id)
	return answer.Cluster, err
}

// idForm is the kind, the realm, any region, any reserved part, and the rest. The console shortens an OCID with three dots.
var idForm = regexp.MustCompile(`^ocid1\.(\w+)\.\w+\.[\w-]*\.([\w-]+\.)?[\w-]+$`)

// ParseID checks an OCID of one kind, such as cluster.
func ParseID(kind, text string) (string, error) {
	id := strings.ToLower(strings.TrimSpace(text))
	switch parts := idForm.FindStringSubmatch(id); {
	case parts == nil || len(id) > 255:
		return "", fmt.Errorf("%.60q is not an OCID; copy the whole of the %s's, which starts with ocid1.%[2]s", text, kind)
	case parts[1] != kind && (kind != "compartment" || parts[1] != "tenancy"): // a tenancy is the root compartment
		return "", fmt.Errorf("is the OCID of a resource of the kind %s; copy the %s's, which starts with ocid1.%[2]s", parts[1], kind)
	}
	return id, nil
}

// Maintenance is the oci.maintenance check. It never fails: a machine with maintenance ahead is still fit.
func (a *API) Maintenance(ctx context.Context, inst instance.Instance) result.Finding {
	if inst.ID == "" && IsInstance(a.Host) {
		return result.Unknown.Because(ReasonOCIUnavailable, "the metadata service has not said which instance this is")
	}
	answer, err := a.ask(ctx, "maintenance", inst.Compartment, inst.ID)
	switch finding := result.Of(err, result.Unknown, ReasonOCIUnavailable); {
	case errors.Is(err, instance.ErrNotOCI):
		return result.Skipped.Because(ReasonNotOCI, "there is no OCI API to ask")
	case err == nil:
		a.last = judge(answer.Events)
		return a.last
	case finding.Is(ReasonOCINotAuthorized):
		return result.Skipped.Because(ReasonOCINotAuthorized, "no policy lets the instance see its maintenance").Fix("%s", finding.Remedy)
	case a.last.State == result.Warning: // an outage does not call it off
		return a.last
	default:
		finding.State = result.Unknown
		return finding
	}
}

func judge(events []Event) result.Finding {
	var findings []result.Finding
	for _, e := range events {
		reason, when, drain := ReasonMaintenanceScheduled, "is scheduled for ", "before then"
		underWay := slices.Contains([]string{"STARTED", "PROCESSING", "IN_PROGRESS"}, e.State)
		if underWay {
			reason, when, drain = ReasonMaintenanceUnderWay, "is under way since ", "now"
		} else if e.State != "SCHEDULED" && e.State != "QUEUED" {
			when = "is in the state " + e.State + ", for "
		}
		start := "a time not given"
		if !e.Start.IsZero() {
			start = e.Start.UTC().Format(time.RFC3339)
		}
		what := fmt.Sprintf("(%s, action %s) %s%s", cmp.Or(e.Reason, "no reason given"), cmp.Or(e.Action, "not given"), when, start)
		f := result.Warning.Because(reason, "OCI maintenance %s", result.Plain(what, 300)).
			Fix("Drain the node %s, and save what its local disks hold: it may come back on another host.", drain)
		if e.CanReschedule && !underWay {
			f.Remedy += " The OCI console can move the date."
		}
		findings = append(findings, f)
	}
	return result.Merge(result.OK.Say("no maintenance is scheduled"), findings...)
}
