package repos

import (
	"regexp"
	"slices"
	"strings"

	"okenode/probes/result"
)

var (
	// networkPath captures the path of an http or https URL.
	networkPath = regexp.MustCompile(`^(?i:https?)://(?:[^/]*@)?[^/]+([^?]*)`)
	pathWord    = regexp.MustCompile(`[A-Za-z0-9]+`)
	// shortOrRelease matches a word that is too short for a token, or names a release such as el8.
	shortOrRelease = regexp.MustCompile(`^(.{1,2}|(el|ol|oraclelinux)\d{1,2})$`)
)

// layoutWords are not tokens: they come from our placeholders, Oracle's repositories and common mirror layouts.
var layoutWords = strings.Fields(`codename minor region releasever basearch
	odx oke okn okenode node client hpc limited availability cloud images prod kubernetes k8s
	ubuntu focal jammy noble oracle oraclelinux linux x86 amd64 arm64 aarch64
	apt deb debs yum dnf rpm rpms repo repos repository repositories mirror mirrors packages pool stable main`)

// PrivateWords returns the words of a URL's path that may be a token. A token cannot be recognised by its
// form, so every word counts unless it is known to be harmless.
func PrivateWords(uri string) []string {
	parts := networkPath.FindStringSubmatch(uri)
	if parts == nil {
		return nil
	}
	return slices.DeleteFunc(pathWord.FindAllString(parts[1], -1), func(word string) bool {
		word = strings.ToLower(word)
		return shortOrRelease.MatchString(word) || slices.Contains(layoutWords, word)
	})
}

// HasSecret reports whether a URL in text carries a password, a query or a token.
func HasSecret(text string) bool { return result.Redact(text) != result.Printable(text) }

// IsPrivate reports whether a repository's URL is kept from other users, because it has a secret or may have one.
func IsPrivate(uri string) bool { return HasSecret(uri) || len(PrivateWords(uri)) > 0 }

func (s Source) isPrivate(uri string) bool { return slices.Contains(s.secretURIs, uri) }
