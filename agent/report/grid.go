package report

import (
	"fmt"
	"strings"

	"okenode/probes/result"
)

const legend = ". ok   ! warning   X failed   ~ waiting   ? unknown   - not checked"

var symbols = map[result.State]string{
	result.OK:      ".",
	result.Warning: "!",
	result.Failed:  "X",
	result.Waiting: "~",
	result.Pending: "~",
	result.Unknown: "?",
	result.Skipped: "-",
}

// grid gives each of a subject's devices a column.
type grid struct {
	subject, heading string
	devices          []result.Device
	labels           []string
}

// gpuGrid labels each column with the GPU's PCI bus: 0f for 0000:0f:00.0.
func gpuGrid(gpus []result.Device) grid {
	g := grid{subject: "gpu", heading: "GPU at PCI bus", devices: gpus}
	for _, gpu := range gpus {
		g.labels = append(g.labels, strings.TrimSuffix(strings.TrimPrefix(gpu.ID, "0000:"), ":00.0"))
	}
	return g
}

// portGrid labels each column with the port's number: 3 for mlx5_3.
func portGrid(ports []result.Device) grid {
	g := grid{subject: "rdma", heading: "PORT", devices: ports}
	for _, port := range ports {
		label, isNumbered := strings.CutPrefix(strings.TrimPrefix(port.ID, "0000:"), "mlx5_")
		if isNumbered {
			g.heading = "PORT mlx5_"
		}
		g.labels = append(g.labels, label)
	}
	return g
}

// covers reports whether the check has a state for each of the grid's devices. A site's check names no device.
func (g grid) covers(check result.Result) bool {
	isSiteCheck := check.Subject != ""
	if len(g.devices) == 0 || isSiteCheck {
		return false
	}
	return check.About() == g.subject
}

// cells returns a symbol for each device's state.
func (g grid) cells(check result.Result) string {
	var cells []string
	for _, device := range g.devices {
		cells = append(cells, symbols[check.StateOf(device.ID)])
	}
	return g.line(cells)
}

// line pads each cell to the width of its column.
func (g grid) line(cells []string) string {
	var line strings.Builder
	for i, cell := range cells {
		fmt.Fprintf(&line, "%-*s ", max(len(g.labels[i]), 2), cell)
	}
	return line.String()
}
