package oke

import (
	"bytes"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/host"
	"okenode/probes/result"
)

// The input files that `oke bootstrap` reads when it is given no flags.
const (
	EndpointPath = "/etc/oke/oke-apiserver"
	CAPath       = "/etc/kubernetes/ca.crt"
)

// planInputs writes the input files. Secrets among the extra flags, old and new, are kept out of the diff.
func (s *Step) planInputs(h *host.Host, plan *step.Plan, hardwareLabels map[string]string) error {
	_, err := plan.Ensure(h, s.inputs(h, hardwareLabels)...)
	for i, change := range plan.Changes {
		if change.Path == flagsPath {
			plan.Changes[i].Diff = result.RedactFlags(change.Diff)
		}
	}
	return err
}

// inputs returns the files to write. The flags come last, because their file lets Oracle's units start.
func (s *Step) inputs(h *host.Host, hardwareLabels map[string]string) []step.File {
	var files []step.File
	if h.Text(EndpointPath) != s.Cluster.Endpoint {
		files = append(files, step.File{Path: EndpointPath, Content: s.Cluster.Endpoint, Why: "the cluster's endpoint"})
	}
	if !s.hasCAFile(h) {
		ca, _ := cluster.ParseCA([]byte(s.Cluster.CA))
		files = append(files, step.File{Path: CAPath, Content: string(ca.PEM()), Why: "the cluster's CA"})
	}
	flags := step.Header + step.EnvLine("OKE_EXTRA_ARGS", quote(s.flags(h, hardwareLabels)))
	if len(hardwareLabels) > 0 {
		flags += step.EnvLine(hardwareLabelsVariable, strings.Join(Pairs(hardwareLabels), ","))
	}
	return append(files, step.File{
		Path: flagsPath, Content: flags, Why: "the flags for oke.service, which lets Oracle's units start",
	})
}

// hasCAFile reports whether CAPath is PEM and has a certificate of cluster.ca. It does not compare bytes:
// `oke bootstrap` may format the file differently, and during a rotation the cluster adds a certificate.
func (s *Step) hasCAFile(h *host.Host) bool {
	data, _ := h.Read(CAPath)
	onDisk, _ := cluster.ParseCA(data)
	return bytes.Contains(data, []byte("-----BEGIN")) && shareCertificate(onDisk, s.Cluster.CA)
}

func shareCertificate(ca cluster.CA, configured string) bool {
	ours, _ := cluster.ParseCA([]byte(configured))
	for _, certificate := range ca {
		if slices.ContainsFunc(ours, certificate.Equal) {
			return true
		}
	}
	return false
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
