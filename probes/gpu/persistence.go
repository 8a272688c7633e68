package gpu

import (
	"okenode/probes/check"
	"okenode/probes/result"
)

// PersistenceCheck is gpu.persistence.
var PersistenceCheck = check.Check[*Facts]{
	Name:    "gpu.persistence",
	Summary: "Persistence mode is on for every GPU.",
	Reasons: withPerGPUReasons(ReasonPersistenceOff),
	Judge:   Persistence,
}

// ReasonPersistenceOff is the reason of gpu.persistence.
var ReasonPersistenceOff = result.Reason{
	Code:    "PersistenceOff",
	Meaning: "Persistence mode is off, so the driver releases the GPU whenever no process uses it.",
	Remedy:  "`systemctl enable --now nvidia-persistenced`. Without it every first use of a GPU takes seconds.",
}

// Persistence judges gpu.persistence. It asks NVML, since nvidia-persistenced is not the only way to turn it on.
func Persistence(f *Facts) result.Finding {
	return f.judgeEach("persistence mode is on", func(g observed) result.Finding {
		if g.Persistence.Known() && !g.Persistence.Value {
			return result.Warning.Because(ReasonPersistenceOff, "has persistence mode off")
		}
		return okIfAnswered(g.Persistence.Code)
	})
}
