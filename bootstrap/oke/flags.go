package oke

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"okenode/probes/cluster"
	"okenode/probes/host"
)

// Settings is the bootstrap part of the config: `oke bootstrap`'s own flags, and its time limit.
type Settings struct {
	// ManageGPUServices, if unset, follows the image's own join script, and is off on an image without one.
	ManageGPUServices *bool         `yaml:"manageGPUServices,omitempty"`
	CrioExtraArgs     string        `yaml:"crioExtraArgs,omitempty"`
	KubeletExtraArgs  string        `yaml:"kubeletExtraArgs,omitempty"`
	Timeout           time.Duration `yaml:"timeout,omitempty" default:"10m"`
}

// Node is the node part of the config. Kubelet applies labels and taints only when it registers.
type Node struct {
	// Name overrides the primary IP address as the Node's name.
	Name   string            `yaml:"name,omitempty"`
	Labels map[string]string `yaml:"labels,omitempty"`
	Taints []string          `yaml:"taints,omitempty"`
	// Kubeconfig is kubelet's, if okenode cannot find it.
	Kubeconfig string `yaml:"kubeconfig,omitempty"`
}

// Where Oracle's instructions put the OCIR credential provider.
const (
	providerDir    = "/usr/local/bin"
	providerConfig = "/etc/kubernetes/credential-provider-config.yaml"
)

// TakeFlag returns the values of a flag, written with = or a space, and the other arguments.
func TakeFlag(args []string, names ...string) (values, rest []string) {
	for i := 0; i < len(args); i++ {
		name, value, hasValue := strings.Cut(args[i], "=")
		if !slices.Contains(names, name) {
			rest = append(rest, args[i])
			continue
		}
		if !hasValue && i+1 < len(args) {
			i++
			value = args[i]
		}
		values = append(values, strings.Trim(value, `"'`))
	}
	return values, rest
}

// takeList is TakeFlag for a flag whose values are comma-separated lists.
func takeList(args []string, name string) (items, rest []string) {
	values, rest := TakeFlag(args, name)
	return strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' }), rest
}

// CrioRoot returns the storage root that the extra arguments give CRI-O, or "".
func (s Settings) CrioRoot() string {
	roots, _ := TakeFlag(strings.Fields(s.CrioExtraArgs), "--root", "-r")
	if len(roots) == 0 {
		return ""
	}
	return roots[len(roots)-1]
}

// kubeletArgs merges labels and taints into one flag each, as kubelet keeps only the last list of taints.
func (s *Step) kubeletArgs(h *host.Host, hardwareLabels map[string]string) string {
	labels, args := takeList(strings.Fields(s.Settings.KubeletExtraArgs), "--node-labels")
	taints, args := takeList(args, "--register-with-taints")
	labels, taints = s.mergeLabels(labels, hardwareLabels), s.mergeTaints(taints)
	if len(labels) > 0 {
		args = append(args, "--node-labels="+strings.Join(labels, ","))
	}
	if len(taints) > 0 {
		args = append(args, "--register-with-taints="+strings.Join(taints, ","))
	}
	if s.Node.Name != "" {
		_, args = TakeFlag(args, "--hostname-override")
		args = append(args, "--hostname-override="+s.Node.Name)
	}
	hasProvider := h.Program(providerDir+"/credential-provider-oke") != "" && h.Exists(providerConfig)
	if hasProvider && !strings.Contains(s.Settings.KubeletExtraArgs, "--image-credential-provider-") {
		args = append(args,
			"--image-credential-provider-bin-dir="+providerDir, "--image-credential-provider-config="+providerConfig)
	}
	return strings.Join(args, " ")
}

// mergeLabels adds to the labels from the extra arguments. For one key, node.labels wins over those,
// those win over our defaults, and the hardware's labels come last.
func (s *Step) mergeLabels(labels []string, hardwareLabels map[string]string) []string {
	for _, key := range slices.Sorted(maps.Keys(s.Node.Labels)) {
		labels = slices.DeleteFunc(labels, func(label string) bool { return strings.HasPrefix(label, key+"=") })
		labels = append(labels, key+"="+s.Node.Labels[key])
	}
	for _, label := range slices.Concat(Pairs(s.Labels), Pairs(hardwareLabels)) {
		if !hasKey(labels, keyOf(label)) {
			labels = append(labels, label)
		}
	}
	return labels
}

// mergeTaints adds to the taints from the extra arguments. node.taints wins over those, and our default
// is added only if no taint has its key.
func (s *Step) mergeTaints(taints []string) []string {
	for _, taint := range s.Node.Taints {
		taints = slices.DeleteFunc(taints, func(other string) bool { return taintID(other) == taintID(taint) })
		taints = append(taints, taint)
	}
	if s.Taint != "" && !hasKey(taints, keyOf(s.Taint)) {
		taints = append(taints, s.Taint)
	}
	return taints
}

// taintID is a taint's key and effect. A Node can have each such pair only once.
func taintID(taint string) string {
	_, effect, _ := strings.Cut(taint, ":")
	return keyOf(taint) + ":" + effect
}

// keyOf returns the key of a label or a taint.
func keyOf(text string) string {
	if end := strings.IndexAny(text, "=:"); end >= 0 {
		return text[:end]
	}
	return text
}

func hasKey(labelsOrTaints []string, key string) bool {
	return slices.ContainsFunc(labelsOrTaints, func(item string) bool { return keyOf(item) == key })
}

// flags returns the arguments of `oke bootstrap`.
func (s *Step) flags(h *host.Host, hardwareLabels map[string]string) []string {
	flags := []string{"--apiserver-host", s.Cluster.Endpoint, "--ca", s.Cluster.CA}
	if s.Cluster.Port != cluster.DefaultPort {
		flags = append(flags, "--apiserver-port", strconv.Itoa(s.Cluster.Port))
	}
	fromScript, gpuServices := scriptFlags(h)
	if s.Settings.ManageGPUServices != nil {
		gpuServices = *s.Settings.ManageGPUServices
	}
	if gpuServices {
		flags = append(flags, gpuServicesFlag)
	}
	flags = append(flags, fromScript...)
	if s.Settings.CrioExtraArgs != "" {
		flags = append(flags, "--crio-extra-args", s.Settings.CrioExtraArgs)
	}
	if args := s.kubeletArgs(h, hardwareLabels); args != "" {
		flags = append(flags, "--kubelet-extra-args", args)
	}
	return flags
}
