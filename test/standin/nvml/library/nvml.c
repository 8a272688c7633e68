// A stand-in for libnvidia-ml.so.1. The Go package describes its state file.
#include <signal.h>
#include <time.h>

#include "state.h"

static const struct model models[] = {
	{"h100", "NVIDIA H100 80GB HBM3", 0x2330, 81559, 9, 0, 16, {[1] = 9984, [2] = 20096, [4] = 40448, [8] = 81152}},
	{"h200", "NVIDIA H200", 0x2335, 143771, 9, 0, 16, {[1] = 16384, [2] = 33280, [4] = 71424, [8] = 143360}},
	{"a100-40", "NVIDIA A100-SXM4-40GB", 0x20b0, 40960, 8, 0, 14, {[1] = 4864, [2] = 9856, [4] = 19968, [8] = 40192}},
	{"a100-80", "NVIDIA A100-SXM4-80GB", 0x20b2, 81920, 8, 0, 14, {[1] = 9728, [2] = 19968, [4] = 40192, [8] = 80384}},
	{"a10", "NVIDIA A10", 0x2236, 23028, 8, 6},
};

struct state state;
_Atomic unsigned users;
static long long initialised_ms;

static long long now_ms(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static const struct model *model_named(const char *word) {
	for (unsigned i = 0; i < sizeof models / sizeof *models; i++) {
		if (!strcmp(word, models[i].word)) return &models[i];
	}
	return NULL;
}

static bool parse_property(struct gpu *gpu, const char *word) {
	if (!strcmp(word, "lost")) return gpu->lost = true;
	if (sscanf(word, "name=%95s", gpu->name) == 1) return true;
	if (!strncmp(word, "model=", 6)) return (gpu->model = model_named(word + 6));
#define X(name, value) if (sscanf(word, #name "=%li", &gpu->name) == 1) return true;
	PROPERTIES(X)
#undef X
	return false;
}

static bool parse_gpu(char *line) {
#define X(name, value) .name = value,
	struct gpu gpu = {.model = models, PROPERTIES(X)};
#undef X
	int used = 0;
	if (sscanf(line, " gpu %x:%x:%x.0 %95s %29s%n", &gpu.domain, &gpu.bus, &gpu.device, gpu.uuid, gpu.serial, &used) != 5) return false;
	for (char *word = strtok(line + used, " \n"); word; word = strtok(NULL, " \n")) {
		if (!parse_property(&gpu, word)) return false;
	}
	if (!*gpu.name) snprintf(gpu.name, sizeof gpu.name, "%s (stand-in)", gpu.model->name);
	if (!gpu.model->instance_mib[1]) gpu.mig = -NOT_SUPPORTED;
	if (state.count == MAX_GPUS) return false;
	state.gpus[state.count++] = gpu;
	return true;
}

static bool log_run(const char *line) {
	char path[256];
	FILE *log = sscanf(line, " log %255s", path) == 1 ? fopen(path, "a") : NULL;
	return log && fprintf(log, "%d\n", getpid()) > 0 && !fclose(log);
}

static bool parse_line(char *line) {
	char word[16];
	if (sscanf(line, "%15s", word) != 1 || word[0] == '#') return true;
	if (!strcmp(word, "driver")) return sscanf(line, " driver %79s", state.driver) == 1;
	if (!strcmp(word, "init")) return sscanf(line, " init %d", &state.init_code) == 1;
	if (!strcmp(word, "hang")) return state.hang = true;
	if (!strcmp(word, "crash")) return state.crash = true;
	if (!strcmp(word, "log")) return log_run(line);
	if (!strcmp(word, "boot")) return sscanf(line, " boot %63s", state.boot) == 1;
	if (!strcmp(word, "holder")) return state.holder_count < MAX_HOLDERS && sscanf(line, " holder %255s", state.holders[state.holder_count++]) == 1;
	if (!strcmp(word, "slow")) return sscanf(line, " slow %u", &state.slow_ms) == 1;
	if (!strcmp(word, "noreset")) return state.no_reset = true;
	if (!strcmp(word, "oldprofiles")) return state.old_profiles = true;
	return parse_gpu(line);
}

static int init(void) {
	if (users) { // another thread may be using the state
		users++;
		return SUCCESS;
	}
	const char *path = getenv("NVML_STANDIN_STATE") ?: ROOTED("/etc/nvml-standin");
	FILE *file = fopen(path, "r");
	if (!file) return DRIVER_NOT_LOADED;
	memset(&state, 0, sizeof state);
	snprintf(state.path, sizeof state.path, "%s", path);
	forget_layouts();
	for (char line[512]; fgets(line, sizeof line, file);) {
		if (!parse_line(line)) {
			fprintf(stderr, "NVML stand-in: bad state line: %s\n", line);
			abort();
		}
	}
	fclose(file);
	initialised_ms = now_ms();
	if (state.init_code == SUCCESS) users++;
	return state.init_code;
}

int check(const struct gpu *gpu) {
	if (!users) return UNINITIALIZED;
	if (gpu < state.gpus || gpu >= state.gpus + state.count) return INVALID_ARGUMENT;
	return gpu->lost ? GPU_IS_LOST : SUCCESS;
}

int copy(const char *text, char *out, unsigned size) {
	if (!out) return INVALID_ARGUMENT;
	if (strlen(text) >= size) return INSUFFICIENT_SIZE;
	strcpy(out, text);
	return SUCCESS;
}

static int count(unsigned *out) {
	if (!users) return UNINITIALIZED;
	if (!out) return INVALID_ARGUMENT;
	while (state.hang) pause();
	if (state.crash) {
		signal(SIGSEGV, SIG_DFL);
		raise(SIGSEGV);
	}
	*out = state.count;
	return SUCCESS;
}

static int handle(unsigned index, struct gpu **out) {
	if (!users) return UNINITIALIZED;
	if (!out || index >= state.count) return INVALID_ARGUMENT;
	if (state.gpus[index].lost) return GPU_IS_LOST;
	if (state.gpus[index].handle < 0) return -state.gpus[index].handle;
	*out = &state.gpus[index];
	return SUCCESS;
}

static int pci_info(const struct gpu *gpu, struct pci_info *out) {
	int code = check(gpu);
	if (code != SUCCESS) return code;
	if (!out) return INVALID_ARGUMENT;
	*out = (struct pci_info){.domain = gpu->domain, .bus = gpu->bus, .device = gpu->device, .device_id = gpu->model->device_id << 16 | 0x10de, .subsystem_id = 0x16c110de};
	snprintf(out->legacy_bus_id, sizeof out->legacy_bus_id, "%04X:%02X:%02X.0", gpu->domain, gpu->bus, gpu->device);
	snprintf(out->bus_id, sizeof out->bus_id, "%08X:%02X:%02X.0", gpu->domain, gpu->bus, gpu->device);
	return SUCCESS;
}

int nvmlInit(void) { return init(); }
int nvmlInit_v2(void) { return init(); }
int nvmlInitWithFlags(unsigned flags) { return init(); }

int nvmlShutdown(void) {
	if (!users) return UNINITIALIZED;
	users--;
	return SUCCESS;
}

const char *nvmlErrorString(int code) {
	switch (code) {
	case SUCCESS: return "Success";
	case UNINITIALIZED: return "Uninitialized";
	case INVALID_ARGUMENT: return "Invalid Argument";
	case NOT_SUPPORTED: return "Not Supported";
	case NO_PERMISSION: return "Insufficient Permissions";
	case NOT_FOUND: return "Not Found";
	case INSUFFICIENT_SIZE: return "Insufficient Size";
	case DRIVER_NOT_LOADED: return "Driver Not Loaded";
	case GPU_IS_LOST: return "GPU is lost";
	case VERSION_MISMATCH: return "Driver/library version mismatch";
	case RESET_REQUIRED: return "GPU requires reset";
	case IN_USE: return "In use by another client";
	case INSUFFICIENT_RESOURCES: return "Insufficient Resources";
	default: return "Unknown Error";
	}
}

int nvmlSystemGetDriverVersion(char *out, unsigned size) { return users ? copy(state.driver, out, size) : UNINITIALIZED; }

static int cuda_version(int *out) {
	int branch = atoi(state.driver);
	*out = branch >= 580 ? 13000 : branch >= 570 ? 12080 : branch >= 550 ? 12040 : 12020;
	return users ? SUCCESS : UNINITIALIZED;
}

int nvmlSystemGetCudaDriverVersion(int *out) { return cuda_version(out); }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { return cuda_version(out); }

int nvmlDeviceGetCount(unsigned *out) { return count(out); }
int nvmlDeviceGetCount_v2(unsigned *out) { return count(out); }

int nvmlDeviceGetHandleByIndex(unsigned index, struct gpu **out) { return handle(index, out); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct gpu **out) { return handle(index, out); }

int nvmlDeviceGetPciInfo(struct gpu *gpu, struct pci_info *out) { return pci_info(gpu, out); }
int nvmlDeviceGetPciInfo_v2(struct gpu *gpu, struct pci_info *out) { return pci_info(gpu, out); }
int nvmlDeviceGetPciInfo_v3(struct gpu *gpu, struct pci_info *out) { return pci_info(gpu, out); }

int nvmlDeviceGetSerial(struct gpu *gpu, char *out, unsigned size) { return check(gpu) ?: copy(gpu->serial, out, size); }

int nvmlDeviceGetUUID(void *device, char *out, unsigned size) {
	struct gpu *gpu = device;
	return is_mig_device(device) ? mig_device_uuid(device, out, size) : check(gpu) ?: copy(gpu->uuid, out, size);
}

int nvmlDeviceGetName(void *device, char *out, unsigned size) {
	struct gpu *gpu = device;
	return is_mig_device(device) ? mig_device_name(device, out, size) : check(gpu) ?: copy(gpu->name, out, size);
}

int nvmlDeviceGetMinorNumber(struct gpu *gpu, unsigned *out) {
	TRY(check(gpu));
	*out = gpu - state.gpus;
	return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(struct gpu *gpu, struct memory *out) {
	if (is_mig_device(gpu)) return mig_device_memory((struct compute_instance *)gpu, out);
	TRY(check(gpu));
	unsigned long long total = (unsigned long long)gpu->model->memory_mib << 20;
	// Unlike the second version, this one counts what the driver reserves as used.
	unsigned long long used = (RESERVED_MIB + (gpu->used_mib > 0 ? gpu->used_mib : 0ull)) << 20;
	*out = (struct memory){.total = total, .free = total - used, .used = used};
	return SUCCESS;
}

int nvmlDeviceGetCudaComputeCapability(struct gpu *gpu, int *major, int *minor) {
	TRY(check(gpu));
	*major = gpu->model->major, *minor = gpu->model->minor;
	return SUCCESS;
}

#define GIVE(property) { ASK(property); *out = gpu->property; return SUCCESS; }
// A versioned struct starts with its size and, in the top byte, its version.
#define VERSIONED(out, number) if ((out)->version != (sizeof *(out) | (number) << 24)) return STRUCT_MISMATCH

int nvmlDeviceGetPersistenceMode(struct gpu *gpu, unsigned *out) GIVE(persistence)
int nvmlDeviceGetCurrPcieLinkWidth(struct gpu *gpu, unsigned *out) GIVE(width)
int nvmlDeviceGetMaxPcieLinkWidth(struct gpu *gpu, unsigned *out) { *out = 16; return check(gpu); }
int nvmlDeviceGetMaxPcieLinkGeneration(struct gpu *gpu, unsigned *out) { *out = 5; return check(gpu); }
int nvmlDeviceGetPcieReplayCounter(struct gpu *gpu, unsigned *out) GIVE(replays)
int nvmlDeviceGetCurrentClocksEventReasons(struct gpu *gpu, unsigned long long *out) GIVE(clock_events)
int nvmlDeviceGetCurrentClocksThrottleReasons(struct gpu *gpu, unsigned long long *out) GIVE(clock_events)
int nvmlDeviceGetTemperature(struct gpu *gpu, int sensor, unsigned *out) GIVE(temperature)
int nvmlDeviceGetRetiredPagesPendingStatus(struct gpu *gpu, unsigned *out) { ASK(pages); GIVE(pages_pending) }

int nvmlDeviceGetTemperatureThreshold(struct gpu *gpu, int kind, unsigned *out) {
	enum { SHUTDOWN, SLOWDOWN, MEMORY_MAX, GPU_MAX };
	ASK(temperature_limit);
	if (kind > GPU_MAX) return NOT_SUPPORTED;
	*out = kind == GPU_MAX ? gpu->temperature_limit : kind == SLOWDOWN ? 89 : 95;
	return SUCCESS;
}

int nvmlDeviceGetEccMode(struct gpu *gpu, unsigned *current, unsigned *pending) {
	ASK(ecc);
	*current = *pending = gpu->ecc;
	return SUCCESS;
}

// The result is a struct of one unsigned.
int nvmlDeviceGetUnrepairableMemoryFlag_v1(struct gpu *gpu, unsigned *out) GIVE(unrepairable)

// Every healthy GPU has had corrected errors, and this one has had uncorrected ones in an earlier life.
int nvmlDeviceGetTotalEccErrors(struct gpu *gpu, int uncorrected, int aggregate, unsigned long long *out) {
	ASK(uncorrected);
	if (gpu->ecc <= 0) return NOT_SUPPORTED;
	*out = !uncorrected ? gpu->corrected : aggregate ? gpu->uncorrected + 2 : gpu->uncorrected;
	return SUCCESS;
}

struct sram_status {
	unsigned version;
	unsigned long long counts[11];
	unsigned threshold_exceeded;
};

int nvmlDeviceGetSramEccErrorStatus(struct gpu *gpu, struct sram_status *out) {
	ASK(sram_exceeded);
	VERSIONED(out, 1);
	out->threshold_exceeded = gpu->sram_exceeded;
	return SUCCESS;
}

struct repair_status { unsigned version, channel_pending, tpc_pending; };

int nvmlDeviceGetRepairStatus(struct gpu *gpu, struct repair_status *out) {
	ASK(repair_pending);
	VERSIONED(out, 1);
	out->channel_pending = gpu->repair_pending;
	return SUCCESS;
}

int nvmlDeviceGetRemappedRows(struct gpu *gpu, unsigned *correctable, unsigned *uncorrectable, unsigned *pending, unsigned *failed) {
	ASK(rows);
	if (mig_enabled(gpu)) return NOT_SUPPORTED;
	*correctable = 0, *uncorrectable = gpu->rows, *pending = gpu->remap_pending, *failed = gpu->remap_failed;
	return SUCCESS;
}

int nvmlDeviceGetRetiredPages(struct gpu *gpu, int double_bit, unsigned *count, unsigned long long *addresses) {
	ASK(pages);
	unsigned room = *count;
	*count = double_bit ? gpu->pages / 2 : gpu->pages - gpu->pages / 2;
	return room < *count ? INSUFFICIENT_SIZE : SUCCESS;
}

int nvmlDeviceGetNvLinkState(struct gpu *gpu, unsigned link, unsigned *up) {
	ASK(links);
	if (link >= 18) return INVALID_ARGUMENT;
	if (link >= gpu->links) return NOT_SUPPORTED;
	*up = link < gpu->links_up && !mig_enabled(gpu);
	return SUCCESS;
}

int nvmlDeviceGetNvLinkErrorCounter(struct gpu *gpu, unsigned link, int counter, unsigned long long *out) {
	ASK(link_errors);
	enum { RECOVERY = 1 };
	*out = counter != RECOVERY ? gpu->link_noise : link == 0 ? gpu->link_errors : 0;
	return link < gpu->links ? SUCCESS : NOT_SUPPORTED;
}

struct fabric_v1 { char cluster[16]; unsigned status, clique; unsigned char state; };
struct fabric_v2 { unsigned version; char cluster[16]; unsigned status, clique; unsigned char state; unsigned health; };

unsigned unsuspended_fabric_state(const struct gpu *gpu) {
	enum { IN_PROGRESS = 2 };
	bool restarted = !gpu->persistence && now_ms() - initialised_ms < gpu->register_ms;
	return restarted ? IN_PROGRESS : gpu->fabric;
}

static unsigned fabric_state(const struct gpu *gpu) {
	READING;
	return layout_of(gpu)->suspended ?: unsuspended_fabric_state(gpu);
}

int nvmlDeviceGetGpuFabricInfo(struct gpu *gpu, struct fabric_v1 *out) {
	ASK(fabric);
	*out = (struct fabric_v1){.state = fabric_state(gpu), .status = gpu->fabric_status, .clique = gpu->clique};
	memset(out->cluster, gpu->cluster, sizeof out->cluster);
	return SUCCESS;
}

int nvmlDeviceGetGpuFabricInfoV(struct gpu *gpu, struct fabric_v2 *out) {
	ASK(fabric);
	VERSIONED(out, 2);
	out->state = fabric_state(gpu), out->status = gpu->fabric_status, out->health = gpu->fabric_health;
	out->clique = gpu->clique;
	memset(out->cluster, gpu->cluster, sizeof out->cluster);
	return SUCCESS;
}

struct field_value {
	unsigned id, scope;
	long long timestamp, latency;
	unsigned type, code;
	union { unsigned narrow; unsigned long long wide; };
};

// The call succeeds even if every field fails, and a narrow value leaves the rest of its union dirty.
int nvmlDeviceGetFieldValues(struct gpu *gpu, int count, struct field_value *fields) {
	enum { MEMORY_TEMPERATURE = 82, LINK_REPLAYS = 161, LINK_CRC = 163, RECOVERY_ACTION = 230, NARROW = 1, WIDE = 3 };
	for (struct field_value *f = fields; !check(gpu) && f < fields + count; f++) {
		long value = f->id == RECOVERY_ACTION ? gpu->recovery
			: f->id == MEMORY_TEMPERATURE ? gpu->memory_temperature
			: f->id == gpu->link_field ? (f->scope == 0 ? gpu->link_errors : 0)
			: f->id == LINK_REPLAYS || f->id == LINK_CRC ? gpu->link_noise
			: -NOT_SUPPORTED;
		f->code = value < 0 ? -value : SUCCESS;
		f->type = f->id == RECOVERY_ACTION || f->id == MEMORY_TEMPERATURE ? NARROW : WIDE;
		f->wide = f->type == WIDE ? value : ~0ull;
		if (f->type == NARROW) f->narrow = value;
	}
	return check(gpu);
}
