// Package oke joins the cluster through Oracle's `oke bootstrap`, or the scripts of its Oracle Linux images.
package oke

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// The inputs that `oke bootstrap` reads when it is given no flags.
const (
	EndpointPath = "/etc/oke/oke-apiserver"
	CAPath       = "/etc/kubernetes/ca.crt"
)

// credentialWait is how long kubelet has to get its certificate before the bootstrap is run again.
const credentialWait = 3 * time.Minute

// Step is the join step. It is done when kubelet has a credential. Whether the Node exists is a
// check, so that a deleted Node or an API outage never reruns the bootstrap.
type Step struct {
	Settings Settings
	Node     Node
	Hooks    Hooks
	Cluster  cluster.Settings
	Instance instance.Instance
	Kubelet  cluster.Kubelet
	// NoPackage is set if no step installs Oracle's package, so that the machine must have a program to join with.
	NoPackage bool
	// Labels and Taint are defaults, and Find, if set, returns the hardware's labels.
	Labels map[string]string
	Taint  string
	Find   func(context.Context) map[string]string
	// KubeletVersion asks the cluster what the Node runs.
	KubeletVersion func(context.Context) (string, error)
	// CheckRestart, if set, returns why a restart of CRI-O would lose containers.
	CheckRestart func(context.Context, *host.Host) error
}

// Plan asks the network only while the machine is not a node.
func (s *Step) Plan(ctx context.Context, h *host.Host) (step.Plan, error) {
	progress, err := hooksFile.Load(h)
	if err != nil {
		return step.Plan{}, err
	}
	credential, err := s.Kubelet.Credential()
	if err == nil {
		return s.planJoined(ctx, h, credential, progress)
	} else if !errors.Is(err, cluster.ErrNotJoined) {
		return step.Plan{}, err
	}

	program, args, err := s.command(h, nil)
	if err != nil {
		return step.Plan{}, err
	}
	plan := step.Plan{Finding: cluster.ReachFrom(ctx, h, s.Cluster)}
	if waiting, err := s.awaitingCredential(ctx, h); waiting && plan.State == result.OK || err != nil {
		return step.Plan{Finding: noCredential()}, err
	}
	if err := Hold(ctx, h, &plan); err != nil {
		return plan, err
	}
	if progress.Version == 0 && len(s.Hooks.BeforeJoin)+len(s.Hooks.AfterJoin) > 0 {
		progress.Versioned = host.V1
		plan.Add(result.Safe, "note that the hooks are due", step.Storing(hooksFile, progress))
	}
	// One that started by itself would register without our flags as soon as it found the inputs.
	if err := planImageUnit(ctx, h, &plan); err != nil {
		return plan, err
	}
	for _, unit := range slices.Backward(Units) {
		if u, err := h.Unit(ctx, unit); err != nil {
			return plan, err
		} else if u.Live() {
			plan.Unit(step.Stop, unit)
		}
	}
	planReturn(h, &plan)
	planHooks(&plan, "beforeJoin", s.Hooks.BeforeJoin, &progress, &progress.Before)
	found := map[string]string{}
	if s.Find != nil {
		found = s.Find(ctx)
	}
	if err := s.planInputs(h, &plan, found); err != nil {
		return plan, err
	}
	summary := strings.TrimSpace("run " + string(program) + " " + result.RedactFlags(strings.Replace(quote(args), s.Cluster.CA, "CA", 1)))
	if len(found) > 0 {
		summary += ", with the hardware's labels"
	}
	plan.Add(result.Disruptive, summary, s.bootstrap)
	return plan, nil
}

func (s *Step) planJoined(ctx context.Context, h *host.Host, credential cluster.Credential, progress hookProgress) (step.Plan, error) {
	if theirs, err := cluster.ParseCA(credential.CA); err == nil && !shareCertificate(theirs, s.Cluster.CA) {
		return step.Only(result.Blocked.Because(ReasonOtherCluster, "kubelet belongs to the cluster at %s, whose CA is not cluster.ca", credential.Server).
			Fix("Correct cluster.ca, then `systemctl restart okenode`. To move the node, drain it, `okenode leave` and `okenode join`."))
	}
	plan := step.Plan{Finding: result.OK.Say("kubelet has its credential as %s", credential.Node)}
	if Ours(h) { // otherwise the flags are someone else's
		if err := s.planInputs(h, &plan, Registered(h)); err != nil {
			return plan, err
		}
	} else {
		plan.Message += "; it was joined before okenode took it over"
	}
	if progress.Version != 0 {
		planHooks(&plan, "afterJoin", s.Hooks.AfterJoin, &progress, &progress.After)
		plan.Add(result.Safe, "note that the hooks have run", step.Removing(hooksFile.Path))
	}
	err := s.planUpgrade(ctx, h, &plan)
	return plan, err
}

func shareCertificate(ca cluster.CA, configured string) bool {
	ours, _ := cluster.ParseCA([]byte(configured))
	for _, c := range ca {
		if slices.ContainsFunc(ours, c.Equal) {
			return true
		}
	}
	return false
}

// planInputs keeps the secrets among the extra flags, old and new, out of the diff.
func (s *Step) planInputs(h *host.Host, plan *step.Plan, found map[string]string) error {
	_, err := plan.Ensure(h, s.inputs(h, found)...)
	for i, change := range plan.Changes {
		if change.Path == flagsPath {
			plan.Changes[i].Diff = result.RedactFlags(change.Diff)
		}
	}
	return err
}

// inputs end with the flags, whose file releases the hold.
func (s *Step) inputs(h *host.Host, found map[string]string) []step.File {
	files := []step.File{{Path: EndpointPath, Content: s.Cluster.Endpoint, Why: "the cluster's endpoint"}}
	if h.Text(EndpointPath) == s.Cluster.Endpoint {
		files = nil
	}
	// `oke bootstrap` may write the CA its own way, and during a rotation the cluster adds to it.
	ours, _ := cluster.ParseCA([]byte(s.Cluster.CA))
	onDisk, _ := h.Read(CAPath)
	if theirs, _ := cluster.ParseCA(onDisk); !bytes.Contains(onDisk, []byte("-----BEGIN")) || !shareCertificate(theirs, s.Cluster.CA) {
		files = append(files, step.File{Path: CAPath, Content: string(ours.PEM()), Why: "the cluster's CA"})
	}
	flags := step.Header + step.EnvLine("OKE_EXTRA_ARGS", quote(s.flags(h, found)))
	if len(found) > 0 {
		flags += step.EnvLine(foundVariable, strings.Join(Pairs(found), ","))
	}
	return append(files, step.File{Path: flagsPath, Why: "the flags for oke.service, which lets Oracle's units start", Content: flags})
}

// quote joins arguments so that systemd splits them again as they were.
func quote(args []string) string {
	quoted := slices.Clone(args)
	for i, arg := range quoted {
		if strings.ContainsAny(arg, ` "'\`) {
			quoted[i] = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(arg) + `"`
		}
	}
	return strings.Join(quoted, " ")
}

// awaitingCredential reports whether a bootstrap with our flags has just ended and kubelet is at work.
func (s *Step) awaitingCredential(ctx context.Context, h *host.Host) (bool, error) {
	written, there := h.Modified(cluster.KubeletConfig)
	if !there || h.Now().Sub(written).Abs() > credentialWait || !h.Exists(flagsPath) {
		return false, nil
	}
	kubelet, err := h.Unit(ctx, "kubelet.service")
	if err != nil || !kubelet.Live() {
		return false, err
	}
	// After a quick reboot the config is fresh too, and the certificate only waits for its mount.
	return h.Now().Sub(written) < h.Uptime(), nil
}

func noCredential() result.Finding {
	return result.Waiting.Because(ReasonKubeletNotRegistered, "oke bootstrap has ended, but kubelet has no certificate, so there is no Node").
		Fix("If this lasts, see `journalctl -u kubelet -u crio` and `kubectl get csr`. okenode bootstraps again after %v.", credentialWait)
}

var notAuthorized = regexp.MustCompile(`(?i)node not authorized|(status|code|http)\D{0,12}40[13]\b|\b403 Forbidden|NotAuthorizedOrNotFound`)

func (s *Step) bootstrap(ctx context.Context, m *step.Machine) error {
	// The flags are worked out again, as a hook may have installed the credential provider.
	program, args, err := s.command(m.Host, Registered(m.Host))
	if err != nil {
		return err
	}
	argv, err := program.prepare(ctx, m)
	if err != nil {
		return err
	}
	job := step.Job{Step: "join", Argv: append(argv, args...), Timeout: s.Settings.Timeout}
	if url := os.Getenv(instance.URLVariable); url != "" {
		job.Env = []string{instance.URLVariable + "=" + url}
	}
	var out string
	if program == okeBootstrap {
		out, err = m.RunJob(ctx, job)
		if exit, ok := errors.AsType[*host.ExitError](err); ok {
			exit.Output = result.RedactEchoes(exit.Output, s.Settings.KubeletExtraArgs+"\n"+s.Settings.CrioExtraArgs)
		}
	} else {
		started := time.Now()
		out, err = runPrivately(ctx, m, job)
		if exit, ok := errors.AsType[*host.ExitError](err); ok {
			exit.Program = string(program)
			out += unitOutput(ctx, m.Host, started)
		}
	}
	if program == initScript && ctx.Err() == nil { // otherwise the job goes on
		err = errors.Join(err, m.Remove(initScriptPath))
	}
	switch {
	case (err != nil || !m.Exists(cluster.KubeletConfig)) && notAuthorized.MatchString(out):
		compartment := cmp.Or(s.Instance.Compartment, "COMPARTMENT")
		return result.Waiting.Because(ReasonNotAuthorized, "the cluster refuses to bootstrap instance %s (HTTP 403): no IAM policy lets it join", cmp.Or(s.Instance.ID, "(unknown)")).
			Fix("Put the instance in a dynamic group (ALL {instance.compartment.id = '%s'}) and add the policy "+
				"`Allow dynamic-group GROUP to {CLUSTER_JOIN} in compartment id CLUSTER_COMPARTMENT`. It can take minutes to apply; okenode keeps trying.", compartment).Err()
	case err != nil:
		return result.Failed.Because(ReasonBootstrapFailed, "%v", err).
			Fix("Its whole output is in %s/join.log, or after a script in `journalctl -u oke`. "+
				"okenode keeps trying.", host.RunDir).Err()
	}
	// Most kubelets have their certificate within seconds. For the rest, the next plan says why we wait.
	for range 300 {
		if waiting, _ := s.awaitingCredential(ctx, m.Host); !waiting {
			break
		} else if joined, _ := s.Kubelet.Joined(); joined {
			break
		}
		if !host.Sleep(ctx, 300*time.Millisecond) {
			return ctx.Err()
		}
	}
	if joined, _ := s.Kubelet.Joined(); !joined {
		return noCredential().Err()
	}
	return nil
}
