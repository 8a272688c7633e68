package oke

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"okenode/probes/cluster"
	"okenode/probes/host"
)

// Settings is the bootstrap part of the config: `oke bootstrap`'s own flags, and its time limit.
type Settings struct {
	ManageGPUServices bool          `yaml:"manageGPUServices,omitempty"`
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

// kubeletArgs merges labels and taints into one flag each: kubelet keeps only the last list of taints.
// What a person has given outranks our defaults, and those outrank what was found.
func (s *Step) kubeletArgs(h *host.Host, found map[string]string) string {
	labels, args := takeList(strings.Fields(s.Settings.KubeletExtraArgs), "--node-labels")
	taints, args := takeList(args, "--register-with-taints")
	for _, key := range slices.Sorted(maps.Keys(s.Node.Labels)) {
		labels = slices.DeleteFunc(labels, func(l string) bool { return strings.HasPrefix(l, key+"=") })
		labels = append(labels, key+"="+s.Node.Labels[key])
	}
	for _, label := range slices.Concat(Pairs(s.Labels), Pairs(found)) {
		if !slices.ContainsFunc(labels, func(l string) bool { return keyOf(l) == keyOf(label) }) {
			labels = append(labels, label)
		}
	}
	for _, taint := range s.Node.Taints {
		taints = append(slices.DeleteFunc(taints, func(t string) bool { return taintID(t) == taintID(taint) }), taint)
	}
	if s.Taint != "" && !slices.ContainsFunc(taints, func(t string) bool { return keyOf(t) == keyOf(s.Taint) }) {
		taints = append(taints, s.Taint)
	}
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
	if h.Program(providerDir+"/credential-provider-oke") != "" && h.Exists(providerConfig) &&
		!strings.Contains(s.Settings.KubeletExtraArgs, "--image-credential-provider-") {
		args = append(args, "--image-credential-provider-bin-dir="+providerDir, "--image-credential-provider-config="+providerConfig)
	}
	return strings.Join(args, " ")
}

// taintID is the key and effect, of which a Node may have each pair once.
func taintID(taint string) string {
	_, effect, _ := strings.Cut(taint, ":")
	return keyOf(taint) + ":" + effect
}

// keyOf returns a label's or a taint's.
func keyOf(text string) string { return text[:strings.IndexAny(text+"=", "=:")] }

// flags returns the arguments of `oke bootstrap`.
func (s *Step) flags(h *host.Host, found map[string]string) []string {
	flags := []string{"--apiserver-host", s.Cluster.Endpoint, "--ca", s.Cluster.CA}
	if s.Cluster.Port != cluster.DefaultPort {
		flags = append(flags, "--apiserver-port", strconv.Itoa(s.Cluster.Port))
	}
	if s.Settings.ManageGPUServices {
		flags = append(flags, "--manage-gpu-services")
	}
	if s.Settings.CrioExtraArgs != "" {
		flags = append(flags, "--crio-extra-args", s.Settings.CrioExtraArgs)
	}
	if args := s.kubeletArgs(h, found); args != "" {
		flags = append(flags, "--kubelet-extra-args", args)
	}
	return flags
}

// kubeletLabels are the keys in Kubernetes' own namespaces that NodeRestriction lets a node set.
var kubeletLabels = []string{
	"kubernetes.io/hostname", "kubernetes.io/arch", "kubernetes.io/os",
	"beta.kubernetes.io/arch", "beta.kubernetes.io/os", "beta.kubernetes.io/instance-type",
	"failure-domain.beta.kubernetes.io/region", "failure-domain.beta.kubernetes.io/zone",
	"topology.kubernetes.io/region", "topology.kubernetes.io/zone",
}

// CheckLabel refuses a label that would keep kubelet from starting or registering.
func CheckLabel(key, value string) error {
	if err := checkPair(key, value); err != nil {
		return err
	}
	domain, _, prefixed := strings.Cut(key, "/")
	within := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	if prefixed && (within("kubernetes.io") || within("k8s.io")) &&
		!within("node.kubernetes.io") && !within("kubelet.kubernetes.io") && !slices.Contains(kubeletLabels, key) {
		return fmt.Errorf("kubelet may not set the label %s, and would not start; set it with `kubectl label` after the join, or use a prefix of your own", key)
	}
	return nil
}

func checkPair(key, value string) error {
	if len(validation.IsQualifiedName(key)) > 0 {
		return fmt.Errorf("%.80q is not a valid key; write up to 63 letters, digits, '-', '_' and '.', after an optional prefix such as example.com/", key)
	}
	if len(validation.IsValidLabelValue(value)) > 0 {
		return fmt.Errorf("%.80q is not a valid value; write up to 63 letters, digits, '-', '_' and '.'", value)
	}
	return nil
}

// ParseTaint checks key[=value]:Effect, and returns it with the effect spelt as Kubernetes does.
func ParseTaint(text string) (string, error) {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	for _, known := range []string{"NoSchedule", "PreferNoSchedule", "NoExecute"} {
		if strings.EqualFold(effect, known) {
			return pair + ":" + known, checkPair(key, value)
		}
	}
	return "", fmt.Errorf("%.80q does not end in :NoSchedule, :PreferNoSchedule or :NoExecute; write it as nvidia.com/gpu=present:NoSchedule", text)
}

// ParseName checks a Node's name, which kubelet would lower-case.
func ParseName(text string) (string, error) {
	name := strings.ToLower(text)
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%.80q is not a valid Node name; write letters, digits, '-' and '.', such as gpu-node-7", text)
	}
	return name, nil
}

var strayWord = regexp.MustCompile(`(--node-labels|--register-with-taints)(?:=\S*| \S+) ([^\s-]\S*)`)

// ParseExtraArgs checks flags for kubelet or CRI-O, and puts them on one line.
func ParseExtraArgs(text string) (string, error) {
	args := strings.Fields(text)
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		return "", fmt.Errorf("starts with %.40q, which is not a flag; write flags with spaces between them, such as \"--root /var/lib/oke-crio\"", args[0])
	}
	if slices.Contains(args, "--") {
		return "", errors.New("has a bare --, after which no flag is read, nor okenode's own; remove it")
	}
	if m := strayWord.FindStringSubmatch(strings.Join(args, " ")); m != nil {
		return "", fmt.Errorf("has %.40q after the list of %s; divide a list with commas and no spaces", m[2], m[1])
	}
	var errs []error
	labels, _ := takeList(args, "--node-labels")
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		errs = append(errs, CheckLabel(key, value))
	}
	taints, _ := takeList(args, "--register-with-taints")
	for _, taint := range taints {
		spelt, err := ParseTaint(taint)
		if err == nil && spelt != taint { // these reach kubelet as they are
			err = fmt.Errorf("kubelet would refuse the taint %q; write it as %s", taint, spelt)
		}
		errs = append(errs, err)
	}
	return strings.Join(args, " "), errors.Join(errs...)
}
