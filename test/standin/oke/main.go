// Command oke is a stand-in for Oracle's closed `oke bootstrap`. It rewrites
// system files, so it belongs in the lab's guest only. Where the real one's
// behaviour is unknown, it does what is hardest on its caller.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

const invocationLog = "/var/log/oke-standin.log"

func main() {
	if err := bootstrap(); err != nil {
		logf("FATA", "%v", err)
		os.Exit(1)
	}
	logf("INFO", "Finish")
}

func bootstrap() error {
	logf("INFO", "Start of the stand-in for oke")
	if err := recordInvocation(); err != nil {
		return err
	}
	opts, err := parseOptions(os.Args[1:], os.DirFS("/"))
	if err != nil {
		return err
	}
	self, err := readInstance(os.Getenv("OCI_METADATA_BASE_URL"))
	if err != nil {
		return err
	}
	token, err := fetchToken(opts, self)
	if err != nil {
		return err
	}
	if err := writeFiles(opts, self, token); err != nil {
		return err
	}
	// Units that already run keep their old arguments.
	for _, args := range [][]string{
		{"enable", "--no-reload", "crio.service", "kubelet.service"},
		{"daemon-reload"},
		{"start", "--no-block", "crio.service", "kubelet.service"},
	} {
		systemctl := exec.Command("systemctl", args...)
		logf("INFO", "Running %s", systemctl)
		if output, err := systemctl.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", systemctl, err, output)
		}
	}
	return nil
}

func recordInvocation() error {
	log, err := os.OpenFile(invocationLog, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(log).Encode(os.Args), log.Sync(), log.Close())
}

func logf(level, format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s[%s] %s command=bootstrap\n", level, time.Now().Format(time.RFC3339), fmt.Sprintf(format, args...))
}
