package oci

import (
	"fmt"
	"regexp"
	"strings"
)

const maxIDLength = 255

// idForm is the kind, the realm, any region, any reserved part, and the rest.
// It refuses an OCID that the console has shortened with three dots.
var idForm = regexp.MustCompile(`^ocid1\.(\w+)\.\w+\.[\w-]*\.([\w-]+\.)?[\w-]+$`)

// ParseID checks an OCID of one kind, such as cluster.
func ParseID(kind, text string) (string, error) {
	id := strings.ToLower(strings.TrimSpace(text))
	parts := idForm.FindStringSubmatch(id)
	if parts == nil || len(id) > maxIDLength {
		return "", fmt.Errorf("%.60q is not an OCID; copy the whole of the %s's, which starts with ocid1.%[2]s",
			text, kind)
	}
	given := parts[1]
	isRootCompartment := kind == "compartment" && given == "tenancy"
	if given != kind && !isRootCompartment {
		return "", fmt.Errorf("is the OCID of a resource of the kind %s; copy the %s's, which starts with ocid1.%[2]s",
			given, kind)
	}
	return id, nil
}
