package report

import (
	"fmt"
	"strings"

	"okenode/probes/result"
)

const legend = ". ok   ! warning   X failed   ~ waiting   ? unknown   - not checked"

var symbols = map[result.State]string{
	result.OK: ".", result.Warning: "!", result.Failed: "X", result.Waiting: "~", result.Pending: "~", result.Unknown: "?", result.Skipped: "-",
}

// grid gives each of a subject's devices a column.
type grid struct {
	subject, heading string
	devices          []result.Device
	labels           []string
}

// newGrid labels a column with what sets its device apart: 0f for the GPU 0000:0f:00.0, 3 for mlx5_3.
func newGrid(subject string, devices []result.Device) grid {
	g := grid{subject: subject, heading: "GPU at PCI bus", devices: devices}
	if subject == "rdma" {
		g.heading = "PORT"
	}
	for _, d := range devices {
		label := strings.TrimPrefix(d.ID, "0000:")
		if number, ok := strings.CutPrefix(label, "mlx5_"); ok {
			g.heading, label = "PORT mlx5_", number
		} else if subject == "gpu" {
			label = strings.TrimSuffix(label, ":00.0")
		}
		g.labels = append(g.labels, label)
	}
	return g
}

func (g grid) line(cell func(column int) string) string {
	var line strings.Builder
	for i, label := range g.labels {
		fmt.Fprintf(&line, "%-*s ", max(len(label), 2), cell(i))
	}
	return line.String()
}
