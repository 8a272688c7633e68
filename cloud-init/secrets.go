package cloudinit

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"okenode/bootstrap/repos"
	"okenode/probes/yamldoc"
)

// maxConfigNodes is above what a config that has loaded can have.
const maxConfigNodes = 100_000

var (
	// harmlessArgument is an option with no value, a short number, or an absolute path. Any other
	// argument of a site's own program may be a password, and nothing in its form would tell.
	harmlessArgument = regexp.MustCompile(
		`^(-[A-Za-z]{1,2}|--[a-z][a-z-]*|[0-9]{1,3}[smh]?|(/[a-z._-]+[0-9]{0,3})+/?)$`)
	// secretFlag finds a flag of kubelet or CRI-O that is given a secret, rather than the path of one.
	secretFlag = regexp.MustCompile(`(?i)(^|\s)--[a-z-]*(token|password|passwd|secret|key)[= ]["']?[^/\s"'-]`)
)

// checkSecrets names the keys and flags that would put a secret into the user data, and never their values.
func (o *Options) checkSecrets() error {
	root, err := yamldoc.Parse([]byte(o.Config), maxConfigNodes)
	if err != nil {
		return fmt.Errorf("cannot search the config for secrets: %w", err)
	}
	var found []string
	if root != nil {
		found = secretKeys("", root)
	}
	if repos.HasSecret(o.URL) {
		found = append(found, "--package-url: has a password or token")
	}
	if repos.HasSecret(o.repositoryURL()) {
		found = append(found, "--repository: has a password or token")
	}
	if len(found) == 0 {
		return nil
	}
	return fmt.Errorf("every user and pod on the machine can read its user data from the metadata service, "+
		"and so would learn:\n  %s\nKeep those in the image (a script for a hook, apt's auth.conf.d for a mirror) "+
		"and the package in a public bucket, or accept the exposure with --expose-secrets", strings.Join(found, "\n  "))
}

// secretKeys goes through every value, so that a key added to the config later is covered too.
func secretKeys(key string, node *yaml.Node) []string {
	var found []string
	switch {
	case node.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			found = append(found, secretKeys(strings.TrimPrefix(key+"."+pair[0].Value, "."), pair[1])...)
		}
	case node.Kind == yaml.SequenceNode && strings.HasSuffix(key, "].command"):
		if mayHoldSecret(node.Content) {
			found = append(found, key+": has arguments, which may be secret")
		}
	case node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			found = append(found, secretKeys(fmt.Sprintf("%s[%d]", key, i), item)...)
		}
	case repos.HasSecret(node.Value) || secretFlag.MatchString(node.Value):
		found = append(found, key+": has a password or token")
	}
	return found
}

func mayHoldSecret(command []*yaml.Node) bool {
	for i, word := range command {
		if i > 0 && !harmlessArgument.MatchString(word.Value) {
			return true
		}
	}
	return false
}
