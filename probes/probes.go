// Package probes looks at the machine and never changes it. This file lists the checks.
package probes

import (
	"context"
	"math/rand/v2"
	"time"

	"okenode/probes/disk"
	"okenode/probes/gpu"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/kmsg"
	"okenode/probes/oci"
	"okenode/probes/rdma"
	"okenode/probes/result"
	"okenode/probes/site"
	"okenode/probes/state"
	"okenode/probes/system"
)

// Settings are the checks' parts of the config.
type Settings struct {
	GPU    gpu.Settings  `yaml:"gpu,omitempty"`
	RDMA   rdma.Settings `yaml:"rdma,omitempty"`
	Health Health        `yaml:"health,omitempty"`
	// Proxy is the environment for the proxy section, which the steps declare.
	Proxy []string `yaml:"-"`
}

// Health is the health part of the config.
type Health struct {
	Cordon string `yaml:"cordon,omitempty" default:"always" oneof:"never onJoin always"`
	// Checks turns a check off, or lets it do no more than warn.
	Checks map[string]string `yaml:"checks,omitempty" oneof:"on warn off"`
	Log    kmsg.Settings     `yaml:",inline"`
	Site   []site.Check      `yaml:"site,omitempty"`
}

// New returns every check. Without keep they are for a single look.
func New(h *host.Host, shape instance.Shape, inst instance.Instance, settings Settings, keep state.Queue) *Suite {
	s := &Suite{host: h, modes: settings.Health.Checks, Log: &kmsg.Log{Host: h, Settings: settings.Health.Log, PortWindow: settings.RDMA.BootWindow, Keep: keep}}
	gpus := &gpu.Probe{Host: h, Shape: shape, Settings: settings.GPU, Keep: keep}
	ports := &rdma.Probe{Host: h, Shape: shape, Instance: inst, Settings: settings.RDMA, Keep: keep}
	runtime := &system.Runtime{Host: h, Once: keep == nil}

	add(s, plan{subject: "gpu", takes: settings.GPU.Timeout, gap: 10 * time.Second}, gpus.Look, checks[*gpu.Facts]{
		{"gpu.count", gpu.Count},
		{"gpu.driver", gpu.Driver},
		{"gpu.recovery", gpu.Recovery},
		{"gpu.ecc", gpu.ECC},
		{"gpu.remap", gpu.Remap},
		{"gpu.nvlink", gpu.NVLink},
		{"gpu.fabric", gpu.Fabric},
		{"gpu.pcie", gpu.PCIe},
		{"gpu.thermal", gpu.Thermal},
		{"gpu.persistence", gpu.Persistence},
		{"gpu.mig", gpu.MIG},
		{"gpu.runtime", gpu.Runtime},
		{"gpu.module", gpu.Module},
	}, func(f *gpu.Facts, o *Outcome) {
		o.Devices, o.Readings = f.Inventory()
		o.Labels = f.Labels(gpu.Labeller{Host: h, Shape: shape, Topology: inst.Topology, Settings: settings.GPU})
	})

	// The kernel announces a link that drops and a disk that goes, so these two can look less often.
	add(s, plan{subject: "rdma", every: 2 * time.Minute}, ports.Look, checks[*rdma.Facts]{
		{"rdma.link", rdma.Link},
		{"rdma.rate", rdma.Rate},
		{"rdma.flaps", rdma.Flaps},
		{"rdma.errors", rdma.Errors},
		{"rdma.address", rdma.Address},
		{"rdma.mtu", rdma.MTU},
		{"rdma.auth", rdma.Auth},
		{"rdma.agent", rdma.Agent},
		{"rdma.gpudirect", rdma.GPUDirect},
		{"rdma.acs", rdma.ACS},
	}, func(f *rdma.Facts, o *Outcome) { o.Devices, o.Readings = f.Inventory() })

	add(s, plan{subject: "disk", every: 2 * time.Minute}, func(context.Context) *disk.Facts { return disk.Look(h) }, checks[*disk.Facts]{
		{"disk.array", disk.Array},
		{"disk.mounts", disk.Mounts},
		{"disk.nvme", disk.NVMe},
		{"disk.space", disk.Space},
	}, func(f *disk.Facts, o *Outcome) { o.Readings = f.Readings() })

	writes := &disk.WriteTest{Host: h, Keep: keep}
	addOne(s, plan{subject: "disk", apart: true, every: disk.WriteInterval, takes: disk.WriteHangsAfter}, "disk.writes", writes.Check)

	add(s, plan{subject: "runtime", every: system.Interval}, runtime.Look, checks[*system.Facts]{
		{"runtime.kubelet", system.Kubelet},
		{"runtime.crio", system.CRIO},
	}, nil)

	addOne(s, plan{subject: "host", every: 10 * time.Minute}, "host.governor", func(context.Context) result.Finding { return system.Governor(system.Governors(h)) })

	// It is no part of any condition or cordon, so that no outage of OCI's reaches a node. The interval spreads a fleet's calls.
	api := &oci.API{Host: h, Proxy: settings.Proxy}
	addOne(s, plan{subject: "cluster", apart: true, every: 30*time.Minute + rand.N(30*time.Minute)}, "oci.maintenance", func(ctx context.Context) result.Finding { return api.Maintenance(ctx, inst) })

	for _, c := range settings.Health.Site {
		addOne(s, plan{subject: c.Subject, apart: true, every: c.Interval, takes: c.Timeout}, "site."+c.Name, func(ctx context.Context) result.Finding { return c.Run(ctx, h) })
	}

	// The log comes last: it judges in the light of the others.
	add(s, plan{subject: "log"}, func(context.Context) *kmsg.Facts { return s.Log.Look(s.peers()) }, checks[*kmsg.Facts]{
		{"gpu.xid", kmsg.Check("gpu.xid", "no Xid fault is open")},
		{"gpu.sxid", kmsg.Check("gpu.sxid", "no NVSwitch fault is open")},
		{"rdma.log", kmsg.Check("rdma.log", "no adapter fault is open")},
		{"disk.log", kmsg.Check("disk.log", "no disk or filesystem fault is open")},
		{"host.pcie", kmsg.Check("host.pcie", "no PCIe fault is open")},
		{"host.memory", kmsg.Check("host.memory", "no memory fault is open")},
		{"host.log", kmsg.Check("host.log", "every record of the kernel log has been read")},
	}, func(f *kmsg.Facts, o *Outcome) { o.Notices, o.Readings = f.Notices, s.Log.Counts() })
	return s
}
