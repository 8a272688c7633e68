// Package metrics renders the report for Prometheus, over HTTP and as node_exporter's textfile.
package metrics

import (
	"time"

	"okenode/agent/report"
	"okenode/probes/result"
)

// help has every metric, without the prefix. One that ends in _total is a counter.
var help = map[string]string{
	"info":                        "The daemon and its machine. Always 1.",
	"heartbeat_timestamp_seconds": "When the daemon last rendered its report.",
	"phase":                       "The phase that the node is in. Always 1.",
	"cordoned":                    "Who has cordoned the Node: any value but other is okenode's. Absent if nobody has.",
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
	"gpu_corrected_ecc_errors_total":   "Corrected errors of an AMD GPU since its driver was loaded.",
	"gpu_bad_pages":                    "Memory pages of an AMD GPU that have had an uncorrectable error.",
	"gpu_xgmi_links_up":                "XGMI links that are up.",
	"gpu_nvlinks_up":                   "NVLinks that are up.",
	"gpu_nvlink_recoveries_total":      "Recoveries of the GPU's NVLinks.",
	"gpu_pcie_lanes":                   "The width of the GPU's PCIe link.",
	"gpu_pcie_replays_total":           "PCIe replays.",

	"gpu_pod":                      "Each pod that holds the GPU, or a share of it. Always 1.",
	"gpu_fault_pod":                "Each pod that holds or held a GPU whose check has failed. Always 1.",
	"gpu_utilization_ratio":        "The share of the driver's last sampling period in which a kernel ran.",
	"gpu_memory_utilization_ratio": "The share of that period in which the GPU's memory was read or written.",
	"gpu_memory_used_bytes":        "The GPU's memory that is in use.",
	"gpu_memory_total_bytes":       "The size of the GPU's memory.",
	"gpu_power_watts":              "The power that the GPU draws.",
	"gpu_power_limit_watts":        "The power limit that is in force.",
	"gpu_energy_joules_total":      "The energy that an NVIDIA GPU has used since its driver was loaded.",
	"gpu_core_clock_hertz":         "The clock of the GPU's SMs or compute units.",
	"gpu_memory_clock_hertz":       "The clock of the GPU's memory.",

	"diag_timestamp_seconds":    "When the last diag that measured the GPUs ended.",
	"gpu_diag_flops":            "The GPU's speed in the last diag's arithmetic, by test: tensor or fp32.",
	"gpu_diag_bytes_per_second": "The speed of the last diag's copies, by test: memory, to-gpu, from-gpu or peer.",

	"port_info":                 "Each fabric port, also one that is missing. Always 1.",
	"port_state":                "The worst that any check says of the port. Always 1.",
	"port_rate_bits_per_second": "The port's rate; 0 while it is down.",
	"port_diag_bits_per_second": "The port's speed in the last test of the fabric.",
	"port_link_downs_total":     "How often the port's link has gone down.",
	"port_errors_total":         "The sum of the error counters that rdma.errors watches.",
}

// Source gives the latest report and measurements.
type Source func() (report.Report, []result.Reading)

// Exporter renders the metrics of a daemon of the given version.
type Exporter struct {
	Version string
	Source  Source
}

// Text returns them as they are now, in Prometheus's text format.
func (e Exporter) Text() []byte {
	r, readings := e.Source()
	s := &series{node: r.Node}
	s.add("info", 1, "version", e.Version, "instance_id", r.Instance, "shape", r.Shape, "host_serial", r.HostSerial)
	s.add("heartbeat_timestamp_seconds", float64(time.Now().Unix()))
	s.add("phase", 1, "phase", string(r.Phase))
	if r.Cordon != "" {
		s.add("cordoned", 1, "by", r.Cordon)
	}
	for _, condition := range r.Conditions() {
		s.add("condition", 1, "condition", condition.Type, "status", condition.Status, "reason", condition.Reason)
	}
	for _, step := range r.Steps {
		s.add("step_state", 1, "step", step.Name, "state", string(step.State), "reason", step.Reason)
		s.add("step_seconds", step.Seconds, "step", step.Name)
	}
	for _, check := range r.Checks {
		s.add("check_state", 1,
			"check", check.Name, "subject", check.About(), "state", string(check.State), "reason", check.Reason)
		if check.State.Bad() {
			s.add("fault_info", 1, "check", check.Name, "subject", check.About(), "reason", check.Reason,
				"action", string(check.Action), "page", r.Page(check))
		}
		s.addHitPods(check)
	}
	for _, gpu := range r.GPUs {
		s.add("gpu_info", 1, "device", gpu.ID, "model", gpu.Model, "uuid", gpu.UUID, "serial", gpu.Serial)
		s.add("gpu_state", 1, "device", gpu.ID, "state", string(deviceState(r, "gpu", gpu.ID)))
	}
	for _, port := range r.Ports {
		s.add("port_info", 1, "device", port.ID, "address", port.Address, "interface", port.Interface)
		s.add("port_state", 1, "device", port.ID, "state", string(deviceState(r, "rdma", port.ID)))
	}
	s.addDiag(r.Diag.Last)
	for _, reading := range readings {
		labels := []string{"device", reading.Device}
		if reading.Reason != "" {
			labels = append(labels, "reason", reading.Reason)
		}
		if reading.Pod != nil {
			labels = append(labels, podLabels(*reading.Pod)...)
		}
		s.add(reading.Name, reading.Value, labels...)
	}
	return s.text()
}

// deviceState is the worst that any check of the subject says of one device.
func deviceState(r report.Report, subject, device string) result.State {
	worst := result.Skipped
	for _, check := range r.Checks {
		if check.About() != subject {
			continue
		}
		if state := stateOf(check, device); state.Rank() > worst.Rank() {
			worst = state
		}
	}
	return worst
}

// stateOf blames a device only for a finding that names it. A check that fails and names none, as a site's
// check or a missing driver does, leaves open which devices are well.
func stateOf(check result.Result, device string) result.State {
	_, hasOwnState := check.Others[device]
	namesNone := len(check.Devices) == 0 && !hasOwnState
	switch {
	case namesNone && check.State.Bad():
		return result.Unknown
	case namesNone && check.State == result.Warning:
		return result.OK
	}
	return check.StateOf(device)
}
