package cloudinit

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// sumLine matches a bare sum, or a line that sha256sum prints.
	sumLine = regexp.MustCompile(`^(?:sha256:)?([0-9a-f]{64})(?:\s+\*?(.*))?$`)
	// architecture is as a package's name has it.
	architecture = regexp.MustCompile(`amd64|arm64`)
)

// sumOf returns the package's SHA-256 out of a bare sum, sha256sum's line or a whole SHA256SUMS.
// A wrong one would show only on a machine that has been launched.
func sumOf(packageName, given string) (string, error) {
	packageName = strings.ToLower(packageName)
	lines := strings.Split(strings.ToLower(strings.TrimSpace(given)), "\n")
	for _, line := range lines {
		parts := sumLine.FindStringSubmatch(strings.TrimSpace(line))
		if parts == nil {
			return "", errors.New("give the 64 hex digits that `sha256sum` prints for the package")
		}
		sum, name := parts[1], path.Base(parts[2])
		switch {
		case name == packageName:
			return sum, nil
		case len(lines) > 1:
		case isOtherPackage(name, packageName):
			return "", fmt.Errorf("is that of %.80q, and --package-url names %.80q; give that package's",
				name, packageName)
		default: // the upload may have been given another name
			return sum, nil
		}
	}
	return "", fmt.Errorf("has several lines, and none is for %.80q; give that package's line", packageName)
}

// isOtherPackage reports whether the two names differ in their format or their architecture.
func isOtherPackage(name, packageName string) bool {
	isPackage := slices.Contains([]string{".deb", ".rpm"}, path.Ext(name))
	otherFormat := isPackage && path.Ext(name) != path.Ext(packageName)
	named, wanted := architecture.FindString(name), architecture.FindString(packageName)
	return otherFormat || named != "" && wanted != "" && named != wanted
}
