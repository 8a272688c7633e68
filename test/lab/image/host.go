package image

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"okenode/test/lab/process"
)

var hostPackages = []string{
	"qemu-system-x86", "qemu-utils", "socat", "mmdebstrap", "debian-archive-keyring", "fakeroot",
	"e2fsprogs", "dosfstools", "mtools", "gcc", "libc6-dev", "libseccomp-dev", "pkg-config",
}

// InstallOnHost installs those of these Debian packages that the host lacks.
func InstallOnHost(ctx context.Context, progress io.Writer, packages ...string) error {
	if _, err := exec.LookPath("dpkg-query"); err != nil {
		return fmt.Errorf("the lab needs a Debian or Ubuntu host: %w", err)
	}
	var missing []string
	for _, name := range packages {
		status, err := process.Output(process.Command(ctx, "dpkg-query", "--show", "--showformat=${db:Status-Status}\n", name))
		if err != nil || !strings.HasPrefix(status, "installed") {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return Timed(progress, "installing "+strings.Join(missing, ", "), func() error {
		// One broken source need not stop the install, so the update's status is left out.
		script := `apt-get update; DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends "$@"`
		if _, err := process.Output(asRoot(ctx, "sh", append([]string{"-c", script, "sh"}, missing...)...)); err != nil {
			return fmt.Errorf("run `sudo apt-get install %s` and try again: %w", strings.Join(missing, " "), err)
		}
		return nil
	})
}

func asRoot(ctx context.Context, program string, args ...string) *exec.Cmd {
	if os.Geteuid() == 0 {
		return process.Command(ctx, program, args...)
	}
	// sudo can ask for a password only from the terminal's own process group.
	return exec.CommandContext(ctx, "sudo", append([]string{program}, args...)...)
}

// debianMirror is the setting, else where the host gets Debian itself from.
func debianMirror(ctx context.Context) string {
	if mirror := os.Getenv("OKENODE_DEBIAN_MIRROR"); mirror != "" {
		return mirror
	}
	sites, err := process.Output(process.Command(ctx, "apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian"))
	if first, _, _ := strings.Cut(sites, "\n"); err == nil && first != "" {
		return first
	}
	return "http://deb.debian.org/debian"
}
