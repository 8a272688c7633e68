// Package metrics renders the report for Prometheus, over HTTP and as node_exporter's textfile.
package metrics

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"okenode/agent/report"
	"okenode/probes/result"
)

// help has every metric, without the prefix. One that ends in _total is a counter.
var help = map[string]string{
	"info":                        "The daemon and its machine. Always 1.",
	"heartbeat_timestamp_seconds": "When the daemon last rendered its report.",
	"phase":                       "The phase that the node is in. Always 1.",
	"cordoned":                    "Who has cordoned the Node: join, fault and mig are okenode's. Absent if nobody has.",
	"condition":                   "The status of each of the Node's conditions. Always 1.",
	"step_state":                  "The state of each step. Always 1.",
	"step_seconds":                "The time that this daemon has spent applying the step's changes.",
	"check_state":                 "The state of each check. Always 1.",
	"fault_info":                  "The line for a page, for each check that has failed. Always 1.",
	"kernel_events_total":         "Kernel log events, by reason and device, for as long as okenode holds them.",
	"filesystem_used_ratio":       "How full the root filesystem and the array are, by blocks or inodes.",

	"gpu_info":                         "Each GPU, also one that is lost. Always 1.",
	"gpu_state":                        "The worst that any check says of the GPU. Always 1.",
	"gpu_temperature_celsius":          "The GPU's temperature.",
	"gpu_memory_temperature_celsius":   "The temperature of the GPU's memory.",
	"gpu_uncorrected_ecc_errors_total": "Uncorrected memory errors since the GPU's last reset.",
	"gpu_remapped_rows":                "Memory rows remapped after uncorrectable errors.",
	"gpu_nvlinks_up":                   "NVLinks that are up.",
	"gpu_nvlink_recoveries_total":      "Recoveries of the GPU's NVLinks.",
	"gpu_pcie_lanes":                   "The width of the GPU's PCIe link.",
	"gpu_pcie_replays_total":           "PCIe replays.",

	"port_info":                 "Each fabric port, also one that is missing. Always 1.",
	"port_state":                "The worst that any check says of the port. Always 1.",
	"port_rate_bits_per_second": "The port's rate; 0 while it is down.",
	"port_link_downs_total":     "How often the port's link has gone down.",
	"port_errors_total":         "The sum of the error counters that rdma.errors watches.",
}

// Source gives the latest report and measurements.
type Source func() (report.Report, []result.Reading)

// Registry returns the metrics of a daemon of the given version.
func Registry(version string, source Source) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{version, source})
	return registry
}

type collector struct {
	version string
	source  Source
}

// Describe promises nothing, as the devices come and go.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	r, readings := c.source()
	descriptions, seen := map[string]*prometheus.Desc{}, map[string]bool{}
	add := func(name string, value float64, pairs ...string) {
		var keys, values []string
		// Every series has the node's name, which a textfile's scrape would not add.
		for pair := range slices.Chunk(append(pairs, "node", r.Node), 2) {
			keys, values = append(keys, pair[0]), append(values, strings.ToValidUTF8(pair[1], ""))
		}
		// Two devices can have one name, and a series that came twice would cost the whole textfile.
		series := name + "\xff" + strings.Join(values, "\xff")
		if seen[series] {
			return
		}
		seen[series] = true
		if descriptions[name] == nil {
			descriptions[name] = prometheus.NewDesc("okenode_"+name, help[name], keys, nil)
		}
		kind := prometheus.GaugeValue
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		if metric, err := prometheus.NewConstMetric(descriptions[name], kind, value, values...); err == nil {
			out <- metric
		}
	}
	add("info", 1, "version", c.version, "instance_id", r.Instance, "shape", r.Shape, "host_serial", r.HostSerial)
	add("heartbeat_timestamp_seconds", float64(time.Now().Unix()))
	add("phase", 1, "phase", string(r.Phase))
	if r.Cordon != "" {
		add("cordoned", 1, "by", r.Cordon)
	}
	for _, condition := range r.Conditions() {
		add("condition", 1, "condition", condition.Type, "status", condition.Status, "reason", condition.Reason)
	}
	for _, s := range r.Steps {
		add("step_state", 1, "step", s.Name, "state", string(s.State), "reason", s.Reason)
		add("step_seconds", s.Seconds, "step", s.Name)
	}
	for _, check := range r.Checks {
		add("check_state", 1, "check", check.Name, "subject", check.About(), "state", string(check.State), "reason", check.Reason)
		if check.State.Bad() {
			add("fault_info", 1, "check", check.Name, "subject", check.About(), "reason", check.Reason, "action", string(check.Action), "page", r.Page(check))
		}
	}
	for _, d := range r.GPUs {
		add("gpu_info", 1, "device", d.ID, "model", d.Model, "uuid", d.UUID, "serial", d.Serial)
		add("gpu_state", 1, "device", d.ID, "state", string(worst(r, "gpu", d.ID)))
	}
	for _, d := range r.Ports {
		add("port_info", 1, "device", d.ID, "address", d.Address, "interface", d.Interface)
		add("port_state", 1, "device", d.ID, "state", string(worst(r, "rdma", d.ID)))
	}
	for _, reading := range readings {
		if reading.Reason != "" {
			add(reading.Name, reading.Value, "device", reading.Device, "reason", reading.Reason)
		} else {
			add(reading.Name, reading.Value, "device", reading.Device)
		}
	}
}

func worst(r report.Report, subject, device string) result.State {
	worst := result.Skipped
	for _, check := range r.Checks {
		if state := check.StateOf(device); check.About() == subject && state.Rank() > worst.Rank() {
			worst = state
		}
	}
	return worst
}
