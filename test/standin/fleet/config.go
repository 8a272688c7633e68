package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"okenode/agent"
	"okenode/agent/bundle"
	"okenode/agent/config"
	"okenode/agent/request"
	"okenode/agent/service"
	"okenode/bootstrap/upgrade"
	"okenode/probes"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/test/standin/h100"
	"okenode/test/standin/work"
)

// This file has what a reload, a bundle and an upgrade need. A machine has no config file until Configure.

const (
	// BaseConfig is the start of each config file.
	BaseConfig = "instance: {shape: " + Shape + "}\nmetrics: {listen: off, textfile: off}\n"
	// noPackage is a file whose text the played install fails with, for as long as it is there.
	noPackage = "/standin/no-package"
	// slowDownload is a file with which the played download lasts until the steps are retired.
	slowDownload = "/standin/slow-download"
)

// onlyTheDaemon is a systemd that runs okenode.service and nothing else.
type onlyTheDaemon struct{}

func (onlyTheDaemon) Run(_ context.Context, argv ...string) (string, error) {
	return "", fmt.Errorf("the stand-in has no %s", argv[0])
}

func (onlyTheDaemon) Unit(_ context.Context, name string) (host.Unit, error) {
	if name == service.Unit {
		return host.Unit{Loaded: true, Enabled: true, State: "active"}, nil
	}
	return host.Unit{State: "inactive"}, nil
}

// Files is the machine's own.
func (m *Machine) Files() *host.Host { return m.kubelet.Host }

// WriteFiles lays files out on the machine, by their paths.
func (m *Machine) WriteFiles(files map[string]string) {
	if err := h100.Write(m.Files().Root, files); err != nil {
		m.fleet.t.Errorf("%s: %v", m.Name, err)
	}
}

// Configure restarts the daemon with BaseConfig and more in its file, on a machine that has this Kubernetes version.
func (m *Machine) Configure(version, more string) {
	m.KillDaemon()
	m.Files().System = onlyTheDaemon{}
	m.WriteFiles(map[string]string{
		config.DefaultPath: BaseConfig + "cluster: {kubernetesVersion: " + version + "}\n" + more,
		"/etc/os-release":  "ID=ubuntu\nVERSION_ID=22.04\nVERSION_CODENAME=jammy\n",
	})
	m.install(version)
	m.StartDaemon()
}

func (m *Machine) install(version string) {
	m.WriteFiles(map[string]string{
		"/var/lib/dpkg/status": "Package: oci-oke-node-all-" + version + "\nStatus: install ok installed\n",
	})
	m.SetNodeInfo("kubeletVersion", "v"+version)
}

// SetNodeInfo has kubelet report a field of the Node's status.nodeInfo.
func (m *Machine) SetNodeInfo(field, value string) {
	info, _ := json.Marshal(map[string]string{field: value}) // it holds only text
	f, patch := m.fleet, fmt.Appendf(nil, `{"status":{"nodeInfo":%s}}`, info)
	insist(f.ctx, func() error {
		_, err := f.Client.CoreV1().Nodes().PatchStatus(f.ctx, m.Name, patch)
		return err
	})
}

// SetVersions has the running daemon's checks find these.
func (m *Machine) SetVersions(versions probes.Versions) {
	d := m.running.Load()
	d.checks.Publish(d.ctx, probes.Outcome{Versions: versions})
}

// FailInstalls has each try of an upgrade's packages step fail with the message, until that is "".
func (m *Machine) FailInstalls(message string) { m.WriteFiles(map[string]string{noPackage: message}) }

// SlowDownloads keeps an upgrade in its download until it is called off.
func (m *Machine) SlowDownloads() { m.WriteFiles(map[string]string{slowDownload: ""}) }

// configPath is "" until Configure.
func (m *Machine) configPath() string {
	if !m.Files().Exists(config.DefaultPath) {
		return ""
	}
	return m.Files().Path(config.DefaultPath)
}

// withFiles gives the work the machine's config file, if it has one, and bundles of its files.
func (m *Machine) withFiles(ctx context.Context, played agent.Work) agent.Work {
	played.Bundle = m.takeBundle
	if m.configPath() == "" {
		return played
	}
	cfg, err := config.Resolve(ctx, config.Sources{File: m.configPath(), Host: m.Files()}, config.ForDaemon)
	if err != nil {
		m.fleet.t.Errorf("the config of %s: %v", m.Name, err)
		return played
	}
	played.Config = cfg
	return played
}

// takeBundle reads the machine as a captured tree, on which nothing runs. A file /nvidia-bug-report.log stands for
// that script's output.
func (m *Machine) takeBundle(ctx context.Context, file string, args request.Bundle) error {
	tree, err := host.Capture(m.Files().Root)
	if err != nil {
		return err
	}
	b := bundle.Take(ctx, tree, "", Version)
	if args.NVIDIABugReport {
		if b.Files["nvidia-bug-report.log"], err = os.ReadFile(m.Files().Path("/nvidia-bug-report.log")); err != nil {
			return err
		}
	}
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	return errors.Join(b.Write(out, bundle.Name(tree)), out.Close())
}

// playUpgrade does what the daemon has stored, as the packages and join steps would. kubelet shows its new version
// a Delay before the services have all restarted.
func (m *Machine) playUpgrade(ctx context.Context, steps *work.Steps) {
	h := m.Files()
	version := upgrade.Pending(h)
	if version == "" {
		if h.Text(noPackage) != "" { // the upgrade has been called off
			steps.Set("packages", result.OK.Say("the node keeps its version"))
		}
		return
	}
	if message := h.Text(noPackage); message != "" {
		steps.Set("packages", result.Failed.Because(result.Reason{Code: "ChangeFailed"}, "%s", message))
		return
	}
	if h.Exists(slowDownload) {
		steps.Set("packages", result.Running.Say("download oci-oke-node-all-%s", version))
		for !steps.Retired.Load() {
			if !host.Sleep(ctx, 10*time.Millisecond) {
				return
			}
		}
		steps.Set("packages", result.OK.Say("nothing is installed"))
		return
	}
	if !strings.Contains(h.Text(config.DefaultPath), version) {
		m.fleet.t.Errorf("%s would go back at its next start: its config lacks %s", m.Name, version)
	}
	m.noteHarm(ctx, "was upgraded")
	steps.Set("packages", result.Running.Say("install oci-oke-node-all-%s", version))
	m.install(version)
	steps.Set("packages", result.OK.Say("oci-oke-node-all-%s is installed", version))
	if !host.Sleep(ctx, m.fleet.delay) {
		return
	}
	m.noteHarm(ctx, "had its services restarted")
	steps.Set("join", result.Running.Say("restart kubelet.service"))
	if err := os.Remove(h.Path(upgrade.RequestFile.Path)); err != nil {
		m.fleet.t.Errorf("%s: %v", m.Name, err)
	}
	steps.Set("join", result.OK.Say("kubelet has its credential"))
}
