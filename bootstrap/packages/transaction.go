package packages

import (
	"context"
	"regexp"
	"strings"

	"okenode/probes/distro"
	"okenode/probes/host"
	"okenode/probes/result"
)

// packageChange is what a transaction does to one package.
type packageChange struct {
	name           string
	removes        bool
	driverOrKernel bool
}

// containerToolkit matches packages that are named like the driver's, and are safe to change.
var containerToolkit = regexp.MustCompile(`^(lib)?nvidia-container`)

// checkTransaction simulates the install. It refuses one that changes the driver or the kernel, or
// removes anything but another version of the node package.
func (n *Node) checkTransaction(ctx context.Context, h *host.Host, status distro.Status) error {
	changes, err := n.manager().simulate(ctx, h, status)
	if err != nil {
		return err
	}
	var refused []string
	for _, change := range changes {
		switch {
		case change.removes && !strings.HasPrefix(change.name, distro.NodePrefix):
			refused = append(refused, "remove "+change.name)
		case change.driverOrKernel && !containerToolkit.MatchString(change.name):
			refused = append(refused, "change "+change.name)
		}
	}
	if len(refused) > 0 {
		return result.Blocked.Because(ReasonWouldMoveOtherPackages,
			"installing %s would %s", n.name(), strings.Join(refused, ", ")).Err()
	}
	return nil
}
