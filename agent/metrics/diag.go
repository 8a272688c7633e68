package metrics

import "okenode/probes/gpu/figures"

// addDiag gives the figures of the last diag in base units, and leaves out what was not measured.
func (s *series) addDiag(run *figures.Run) {
	if run == nil {
		return
	}
	s.add("diag_timestamp_seconds", float64(run.At.Unix()))
	for _, m := range []struct {
		figure       figures.Name
		metric, test string
		scale        float64
	}{
		{figures.Tensor, "gpu_diag_flops", "tensor", 1e12},
		{figures.FP32, "gpu_diag_flops", "fp32", 1e12},
		{figures.Memory, "gpu_diag_bytes_per_second", "memory", 1e9},
		{figures.ToGPU, "gpu_diag_bytes_per_second", "to-gpu", 1e9},
		{figures.FromGPU, "gpu_diag_bytes_per_second", "from-gpu", 1e9},
		{figures.Peer, "gpu_diag_bytes_per_second", "peer", 1e9},
	} {
		for i, address := range run.GPUs {
			if value := run.Of(m.figure, i); value > 0 {
				s.add(m.metric, value*m.scale, "device", address, "test", m.test)
			}
		}
	}
}
