// Package cloudinit renders the user data that installs okenode and gives it its config.
package cloudinit

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"okenode/bootstrap/repos"
)

// MetadataLimit is what OCI allows all of an instance's metadata, with user data in base64.
const MetadataLimit = 32000

//go:embed user-data.yaml.in
var template string

// Options say where the package comes from: URL with SHA256, or Repository with Key or Unsigned.
type Options struct {
	Config      string
	URL, SHA256 string
	// Repository is an apt repository's URL, optionally followed by its suite and component.
	Repository     string
	Key            string
	Unsigned       bool
	Proxy, NoProxy string
	Gzip           bool
	// Reserve is the room to leave for the other metadata keys, such as SSH keys.
	Reserve int
	// AllowUnsignedHTTP is the config's consent to a repository with neither TLS nor a key.
	AllowUnsignedHTTP bool
	// ExposeSecrets is consent to secrets in the user data, which the metadata service gives to anyone on the machine.
	ExposeSecrets bool
}

// Check normalises the options, and returns every mistake in them.
func (o *Options) Check() error {
	o.URL = strings.TrimSpace(o.URL)
	o.Repository = strings.TrimSpace(o.Repository)

	errs := o.checkCharacters()
	hasURL, hasRepository := o.URL != "", o.Repository != ""
	switch {
	case hasURL == hasRepository:
		errs = append(errs, errors.New("say where the package comes from: "+
			"either --package-url URL with --package-sha256 SUM, or --repository URL"))
	case hasURL:
		errs = append(errs, o.checkPackage()...)
	default:
		errs = append(errs, o.checkRepository()...)
	}
	if !o.ExposeSecrets {
		errs = append(errs, o.checkSecrets())
	}
	return errors.Join(errs...)
}

// checkCharacters refuses those that YAML cannot carry, and that are never meant.
func (o *Options) checkCharacters() (errs []error) {
	for _, option := range []struct{ name, text string }{
		{"--package-url", o.URL},
		{"--repository", o.Repository},
		{"--repository-key", strings.ReplaceAll(o.Key, "\n", "")},
		{"proxy", o.Proxy + o.NoProxy},
	} {
		if strings.ContainsFunc(option.text, func(r rune) bool { return r < ' ' || r > '~' }) {
			errs = append(errs, fmt.Errorf(
				"%s: has an invisible or non-ASCII character; type it again, percent-encoded in a URL", option.name))
		}
	}
	return errs
}

func (o *Options) checkPackage() (errs []error) {
	if o.format() != ".deb" && o.format() != ".rpm" {
		errs = append(errs, errors.New("--package-url: give the http, https or file URL of a .deb or an .rpm"))
	}
	sum, err := sumOf(path.Base(urlPath(o.URL)), o.SHA256)
	if err != nil {
		return append(errs, fmt.Errorf("--package-sha256: %w", err))
	}
	o.SHA256 = sum
	return errs
}

func (o *Options) checkRepository() (errs []error) {
	if urlPath(o.repositoryURL()) == "" {
		errs = append(errs, errors.New("--repository: give an apt repository's http, https or file URL"))
	}
	hasKey := o.Key != ""
	if hasKey == o.Unsigned {
		errs = append(errs, errors.New("--repository needs either --repository-key FILE or --repository-unsigned"))
	}
	unprotected := o.Unsigned && repos.PlainHTTP(o.Repository)
	if unprotected && !o.AllowUnsignedHTTP {
		errs = append(errs, errors.New("--repository: an unsigned http:// repository lets anyone "+
			"on the network path install software as root; use https:// or --repository-key, "+
			"or accept the risk with repos.allowUnsignedHTTP: true in the config"))
	}
	if hasKey && !strings.HasPrefix(o.Key, "-----BEGIN PGP PUBLIC KEY BLOCK-----") {
		errs = append(errs, errors.New("--repository-key: give a public key as `gpg --export --armor` prints it"))
	}
	return errs
}

// repositoryURL is Repository without any suite and component.
func (o *Options) repositoryURL() string {
	address, _, _ := strings.Cut(o.Repository, " ")
	return address
}

// urlPath returns "" for anything but an http, https or file URL.
func urlPath(text string) string {
	u, err := url.Parse(text)
	if err != nil || !slices.Contains([]string{"http", "https", "file"}, u.Scheme) {
		return ""
	}
	return "/" + u.Path
}

// format is the package's file extension.
func (o *Options) format() string { return path.Ext(urlPath(o.URL)) }

// source is the repository as a line for apt.
func (o *Options) source() string {
	trust, words := "signed-by=/etc/apt/keyrings/okenode.asc", strings.Fields(o.Repository)
	if o.Unsigned {
		trust = "trusted=yes"
	}
	if len(words) == 1 {
		words = append(words, "stable", "main")
	}
	if repos.IsPrivate(o.repositoryURL()) {
		words[0] = repos.MirrorListScheme + repos.InstallMirrorList
	}
	return "deb [" + trust + "] " + strings.Join(words, " ")
}

// Render returns the user data, or says by how much it is too large.
func Render(o Options) ([]byte, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	fill := strings.NewReplacer("@CONFIG@", indent(o.Config), "@SCRIPT@", indent(o.script()))
	plain := []byte(fill.Replace(template))
	packed, err := compress(plain)
	if err != nil {
		return nil, fmt.Errorf("cannot compress the user data: %w", err)
	}
	data, advice := packed, "shorten the config: put long hooks in the image"
	if !o.Gzip {
		data, advice = plain, fmt.Sprintf("--gzip makes it %d, or shorten the config", encodedSize(packed))
	}
	if encodedSize(data)+o.Reserve > MetadataLimit {
		return nil, fmt.Errorf("the user data is %d bytes, %d in base64; "+
			"with %d reserved for other metadata that is over OCI's limit of %d; %s",
			len(data), encodedSize(data), o.Reserve, MetadataLimit, advice)
	}
	return data, nil
}

// indent makes text the content of one of the template's files.
func indent(text string) string {
	const margin = "      "
	return margin + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n"+margin)
}

func compress(data []byte) ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, err := zipper.Write(data)
	err = errors.Join(err, zipper.Close())
	return packed.Bytes(), err
}

func encodedSize(data []byte) int { return base64.StdEncoding.EncodedLen(len(data)) }
