package cloudinit

import (
	"strings"
	"testing"
)

func TestThePackagesSumIsTakenFromWhatSha256sumPrints(t *testing.T) {
	want, other := strings.Repeat("ab", 32), strings.Repeat("cd", 32)
	for _, given := range []string{
		want, "SHA256:" + want, want + "  -\n", want + " *dist/okenode_arm64.deb", want + "  renamed.deb",
		other + "  okenode_amd64.deb\r\n" + want + "  okenode_arm64.deb\r\n" + other + "  okenode_arm64.rpm\r\n",
	} {
		if got, err := sumOf("okenode_arm64.deb", given); got != want || err != nil {
			t.Errorf("%q gives %q, %v", given, got, err)
		}
	}
}
