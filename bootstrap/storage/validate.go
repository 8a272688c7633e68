package storage

import (
	"fmt"
	"strings"

	"okenode/probes/host"
	"okenode/probes/settings"
)

// Validate normalises the storage section, and reports its mistakes.
func (s *Settings) Validate(c *settings.Collector) {
	c.Parse("storage.mountPoint", &s.MountPoint, parseMountPoint)
	c.ParseEach("storage.disks", s.Disks, parseSerial)
	c.ParseEach("storage.wipe", s.Wipe, ParseConsent)
}

func parseMountPoint(text string) (string, error) {
	dir, err := ParseDir(text)
	if err != nil {
		return dir, err
	}
	for _, target := range Targets {
		if host.Under(dir, target) {
			return "", fmt.Errorf("%s is among the directories that are bound from the array; "+
				"choose another, such as /mnt/nvme", dir)
		}
	}
	return dir, nil
}

func parseSerial(text string) (string, error) {
	isDeviceName := strings.HasPrefix(text, "/dev/") || strings.HasPrefix(text, "nvme")
	if text == "" || isDeviceName {
		return "", fmt.Errorf("%.40q is not a serial, and device names change between boots; "+
			"see `lsblk -o NAME,SERIAL`", text)
	}
	return text, nil
}
