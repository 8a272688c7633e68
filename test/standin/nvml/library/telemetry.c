// What a stand-in GPU says of its load.
#include "state.h"

#define GIVE(property) { ASK(property); *out = gpu->property; return SUCCESS; }

int nvmlDeviceGetVbiosVersion(struct gpu *gpu, char *out, unsigned size) { return check(gpu) ?: copy("96.00.99.00.01", out, size); }
int nvmlDeviceGetPowerUsage(struct gpu *gpu, unsigned *out) GIVE(power_mw)
int nvmlDeviceGetEnforcedPowerLimit(struct gpu *gpu, unsigned *out) GIVE(power_limit_mw)
int nvmlDeviceGetTotalEnergyConsumption(struct gpu *gpu, unsigned long long *out) GIVE(energy_mj)

int nvmlDeviceGetClockInfo(struct gpu *gpu, int kind, unsigned *out) {
	enum { SM = 1, MEMORY = 2 };
	if (kind == SM) GIVE(sm_mhz)
	if (kind == MEMORY) GIVE(memory_mhz)
	return INVALID_ARGUMENT;
}

struct utilization { unsigned gpu, memory; };

int nvmlDeviceGetUtilizationRates(struct gpu *gpu, struct utilization *out) {
	ASK(utilization);
	if (mig_enabled(gpu)) return NOT_SUPPORTED;
	*out = (struct utilization){gpu->utilization, gpu->memory_utilization};
	return SUCCESS;
}

struct memory_v2 { unsigned version; unsigned long long total, reserved, free, used; };

int nvmlDeviceGetMemoryInfo_v2(struct gpu *gpu, struct memory_v2 *out) {
	ASK(used_mib);
	if (out->version != (sizeof *out | 2 << 24)) return STRUCT_MISMATCH;
	out->total = (unsigned long long)gpu->model->memory_mib << 20;
	out->reserved = RESERVED_MIB << 20, out->used = (unsigned long long)gpu->used_mib << 20;
	out->free = out->total - out->reserved - out->used;
	return SUCCESS;
}
