package oke

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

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
	if !kubeletMaySet(key) {
		return fmt.Errorf("kubelet may not set the label %s, and would not start; "+
			"set it with `kubectl label` after the join, or use a prefix of your own", key)
	}
	return nil
}

// kubeletMaySet applies the rule of the NodeRestriction admission plugin.
func kubeletMaySet(key string) bool {
	domain, _, hasPrefix := strings.Cut(key, "/")
	if !hasPrefix || slices.Contains(kubeletLabels, key) {
		return true
	}
	within := func(parent string) bool { return strings.HasSuffix("."+domain, "."+parent) }
	if within("node.kubernetes.io") || within("kubelet.kubernetes.io") {
		return true
	}
	return !within("kubernetes.io") && !within("k8s.io")
}

func checkPair(key, value string) error {
	if len(validation.IsQualifiedName(key)) > 0 {
		return fmt.Errorf("%.80q is not a valid key; write up to 63 letters, digits, '-', '_' and '.', "+
			"after an optional prefix such as example.com/", key)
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
	return "", fmt.Errorf("%.80q does not end in :NoSchedule, :PreferNoSchedule or :NoExecute; "+
		"write it as nvidia.com/gpu=present:NoSchedule", text)
}

// ParseName checks a Node's name, which kubelet would lower-case.
func ParseName(text string) (string, error) {
	name := strings.ToLower(text)
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%.80q is not a valid Node name; "+
			"write letters, digits, '-' and '.', such as gpu-node-7", text)
	}
	return name, nil
}

// strayWord matches a list of labels or taints that has a space in it.
var strayWord = regexp.MustCompile(`(--node-labels|--register-with-taints)(?:=\S*| \S+) ([^\s-]\S*)`)

// ParseExtraArgs checks flags for kubelet or CRI-O, and puts them on one line.
func ParseExtraArgs(text string) (string, error) {
	args := strings.Fields(text)
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		return "", fmt.Errorf("starts with %.40q, which is not a flag; "+
			"write flags with spaces between them, such as \"--root /var/lib/oke-crio\"", args[0])
	}
	if slices.Contains(args, "--") {
		return "", errors.New("has a bare --, after which no flag is read, nor okenode's own; remove it")
	}
	if m := strayWord.FindStringSubmatch(strings.Join(args, " ")); m != nil {
		return "", fmt.Errorf("has %.40q after the list of %s; "+
			"divide a list with commas and no spaces", m[2], m[1])
	}
	var errs []error
	labels, _ := takeList(args, "--node-labels")
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		errs = append(errs, CheckLabel(key, value))
	}
	taints, _ := takeList(args, "--register-with-taints")
	for _, taint := range taints {
		canonical, err := ParseTaint(taint)
		if err == nil && canonical != taint { // extra arguments reach kubelet unchanged
			err = fmt.Errorf("kubelet would refuse the taint %q; write it as %s", taint, canonical)
		}
		errs = append(errs, err)
	}
	return strings.Join(args, " "), errors.Join(errs...)
}
