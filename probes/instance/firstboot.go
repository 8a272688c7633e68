package instance

import (
	"bytes"
	"os"
	"time"

	"okenode/probes/host"
)

// What okenode's user data leaves on a machine. cloud-init writes the config and then the script,
// once for each instance that it believes to be new, and then enables the unit.
const (
	installUnit   = "okenode-install.service"
	configPath    = host.ConfigDir + "/config.yaml"
	installScript = host.ConfigDir + "/install.sh"
	installLink   = "/etc/systemd/system/multi-user.target.wants/" + installUnit
	// cloudConfigPath has this instance's user data, unpacked and merged.
	cloudConfigPath = "/var/lib/cloud/instance/cloud-config.txt"
)

const (
	// maxLaunchTime is how long OCI may take from creating a bare metal instance to starting its kernel.
	// A later boot is not the first, even if a new boot volume makes cloud-init think so.
	maxLaunchTime = 30 * time.Minute
	// clockSkew allows for a machine whose clock is behind OCI's.
	clockSkew = 2 * time.Minute
	// maxUptime ends the first boot: a machine that has run for longer may have been put to use.
	maxUptime = time.Hour
)

var firstBootQuery = host.Query[bool]{ID: "instance.first-boot", NeedsMachine: true}

// InFirstBoot reports whether the instance was launched with okenode's user data, is in the first
// hour of its first boot, and still has the config of that user data. If in doubt, it returns false.
func (i Instance) InFirstBoot(h *host.Host) bool {
	// This is a query, so that the user data, which may hold secrets, is never recorded.
	first, _ := firstBootQuery.Get(h, "", func(h *host.Host) (bool, error) {
		return i.inFirstBoot(h), nil
	})
	return first
}

func (i Instance) inFirstBoot(h *host.Host) bool {
	if i.Created == 0 || h.Uptime() > maxUptime {
		return false
	}
	created, booted := time.UnixMilli(i.Created), h.Now().Add(-h.Uptime())
	if launchTime := booted.Sub(created); launchTime < -clockSkew || launchTime > maxLaunchTime {
		return false
	}
	if userData, _ := h.Read(cloudConfigPath); !bytes.Contains(userData, []byte(installUnit)) {
		return false
	}
	scriptWritten, hasScript := h.Modified(installScript)
	configWritten, hasConfig := h.Modified(configPath)
	if !hasScript || !hasConfig {
		return false
	}
	writtenInThisBoot := scriptWritten.After(booted)
	reconfigured := configWritten.After(scriptWritten)
	// `cloud-init clean` has the files written again, and the link stays. One from before the launch is the image's.
	link, err := os.Lstat(h.LinkPath(installLink))
	enabledSinceLaunch := err == nil && link.ModTime().After(created.Add(-clockSkew))
	ranBefore := enabledSinceLaunch && link.ModTime().Before(scriptWritten)
	untouchedSinceLaunch := !reconfigured && !ranBefore
	return writtenInThisBoot && untouchedSinceLaunch
}
