package compute

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/oracle/oci-go-sdk/v65/common"

	"okenode/probes/host"
)

// user signs as a profile of the CLI's config. The SDK's own reader knows neither DEFAULT's keys nor a byte order mark.
func (c *Client) user() (common.ConfigurationProvider, error) {
	config, err := readText(c.ConfigFile)
	if err != nil {
		return nil, err
	}
	profiles := parseProfiles(config)
	own := profiles.named(c.Profile)
	if own == nil {
		return nil, errors.New("the file has no such profile")
	}
	keys := map[string]string{}
	maps.Copy(keys, profiles.named("DEFAULT"))
	maps.Copy(keys, own)
	keys["region"] = cmp.Or(c.Region, keys["region"], os.Getenv("OCI_REGION"))

	// A session's profile must not borrow DEFAULT's user.
	inSession := c.Auth == "security_token" || own["user"] == "" && own["security_token_file"] != ""
	who := "user"
	if inSession {
		who = "security_token_file"
	}
	for _, key := range []string{who, "tenancy", "fingerprint", "key_file", "region"} {
		if keys[key] == "" {
			return nil, fmt.Errorf("%s is missing", key)
		}
	}
	privateKey, err := readText(keys["key_file"])
	if err != nil {
		return nil, fmt.Errorf("key_file: %w", err)
	}
	passphrase := cmp.Or(os.Getenv("OCI_CLI_PASSPHRASE"), own["pass_phrase"], own["passphrase"], keys["pass_phrase"], keys["passphrase"])
	signer := common.NewRawConfigurationProvider(keys["tenancy"], keys["user"], keys["region"], keys["fingerprint"], privateKey, &passphrase)
	if _, err := signer.PrivateRSAKey(); err != nil {
		return nil, fmt.Errorf("key_file %s is not a private key, or its pass_phrase is wrong: %w", keys["key_file"], err)
	} else if inSession {
		return session{signer, keys["security_token_file"]}, nil
	}
	return signer, nil
}

// session reads its token for each call, since `oci session refresh` replaces it during a long roll.
type session struct {
	common.ConfigurationProvider
	tokenFile string
}

func (session) UserOCID() (string, error) { return "", nil }

// Refreshable has the SDK sign again after a 401.
func (session) Refreshable() bool { return true }

func (s session) KeyID() (string, error) {
	token, err := readText(s.tokenFile)
	if err != nil {
		return "", fmt.Errorf("security_token_file: %w", err)
	}
	return "ST$" + strings.TrimSpace(token), nil
}

type profiles map[string]map[string]string

func parseProfiles(config string) profiles {
	all, keys := profiles{}, map[string]string{}
	for line := range strings.FieldsFuncSeq(config, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if header, ok := strings.CutPrefix(strings.TrimSpace(line), "["); ok {
			name, _, _ := strings.Cut(header, "]")
			keys = map[string]string{}
			if name = strings.TrimSpace(name); all[name] == nil { // the first counts, as for the SDK
				all[name] = keys
			}
		} else if key, value, ok := strings.Cut(line, "="); ok { // a comment makes a key that nobody asks for
			keys[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value)
		}
	}
	return all
}

// named takes another letter case only where that leaves no doubt: two profiles may be two tenancies.
func (all profiles) named(name string) (found map[string]string) {
	if exact := all[name]; exact != nil {
		return exact
	}
	for other, keys := range all {
		if strings.EqualFold(other, name) {
			if found != nil {
				return nil
			}
			found = keys
		}
	}
	return found
}

func readText(file string) (string, error) {
	if rest, ok := strings.CutPrefix(file, "~/"); ok {
		file = os.Getenv("HOME") + "/" + rest
	}
	data, err := host.ReadFile(file, 1<<20)
	return string(host.ToUTF8(data)), err
}
