// A stand-in for libnvidia-ml.so.1. The Go package describes its state file.
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	SUCCESS = 0,
	UNINITIALIZED = 1,
	INVALID_ARGUMENT = 2,
	NOT_SUPPORTED = 3,
	NO_PERMISSION = 4,
	INSUFFICIENT_SIZE = 7,
	DRIVER_NOT_LOADED = 9,
	GPU_IS_LOST = 15,
	VERSION_MISMATCH = 18,
	STRUCT_MISMATCH = 25,
};

enum { MAX_GPUS = 16 };

// nvmlPciInfo_t.
struct pci_info {
	char legacy_bus_id[16];
	unsigned domain, bus, device, device_id, subsystem_id;
	char bus_id[32];
};

// What a gpu line may set, and the values of a healthy H100. A value of -N makes its query return the code N.
// link_errors are recoveries, which the field link_field counts; link_noise is replays and bit errors.
#define PROPERTIES(X) \
	X(handle, 0) X(recovery, 0) X(persistence, 1) X(mig, 0) X(uncorrected, 0) X(sram_exceeded, 0) X(repair_pending, 0) \
	X(rows, 0) X(remap_pending, 0) X(remap_failed, 0) X(pages, -NOT_SUPPORTED) X(pages_pending, 0) \
	X(links, 18) X(links_up, 18) X(link_errors, 0) X(link_noise, 0) X(link_field, 162) \
	X(fabric, 3) X(fabric_status, 0) X(fabric_health, 0x80) \
	X(width, 16) X(replays, 0) X(clock_events, 0) X(temperature, 41) X(temperature_limit, 87) X(memory_temperature, 45)

// A device handle points at one of these.
struct gpu {
	unsigned domain, bus, device;
	char uuid[96], serial[30], name[96];
	bool lost;
#define X(name, value) long name;
	PROPERTIES(X)
#undef X
};

static struct {
	char driver[80];
	int init_code;
	bool hang, crash;
	unsigned count;
	struct gpu gpus[MAX_GPUS];
} state;

static unsigned users;

static bool parse_property(struct gpu *gpu, const char *word) {
	if (!strcmp(word, "lost")) return gpu->lost = true;
	if (sscanf(word, "name=%95s", gpu->name) == 1) return true;
#define X(name, value) if (sscanf(word, #name "=%li", &gpu->name) == 1) return true;
	PROPERTIES(X)
#undef X
	return false;
}

static bool parse_gpu(char *line) {
#define X(name, value) .name = value,
	struct gpu gpu = {.name = "NVIDIA H100 80GB HBM3 (stand-in)", PROPERTIES(X)};
#undef X
	int used = 0;
	if (sscanf(line, " gpu %x:%x:%x.0 %95s %29s%n", &gpu.domain, &gpu.bus, &gpu.device, gpu.uuid, gpu.serial, &used) != 5) return false;
	for (char *word = strtok(line + used, " \n"); word; word = strtok(NULL, " \n")) {
		if (!parse_property(&gpu, word)) return false;
	}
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
	return parse_gpu(line);
}

static int init(void) {
	const char *path = getenv("NVML_STANDIN_STATE");
	FILE *file = fopen(path ? path : "/etc/nvml-standin", "r");
	if (!file) return DRIVER_NOT_LOADED;
	memset(&state, 0, sizeof state);
	for (char line[512]; fgets(line, sizeof line, file);) {
		if (!parse_line(line)) {
			fprintf(stderr, "NVML stand-in: bad state line: %s\n", line);
			abort();
		}
	}
	fclose(file);
	if (state.init_code == SUCCESS) users++;
	return state.init_code;
}

static int check(const struct gpu *gpu) {
	if (!users) return UNINITIALIZED;
	if (gpu < state.gpus || gpu >= state.gpus + state.count) return INVALID_ARGUMENT;
	return gpu->lost ? GPU_IS_LOST : SUCCESS;
}

static int copy(const char *text, char *out, unsigned size) {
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
	*out = (struct pci_info){.domain = gpu->domain, .bus = gpu->bus, .device = gpu->device, .device_id = 0x233010de, .subsystem_id = 0x16c110de};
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
	case INSUFFICIENT_SIZE: return "Insufficient Size";
	case DRIVER_NOT_LOADED: return "Driver Not Loaded";
	case GPU_IS_LOST: return "GPU is lost";
	case VERSION_MISMATCH: return "Driver/library version mismatch";
	default: return "Unknown Error";
	}
}

int nvmlSystemGetDriverVersion(char *out, unsigned size) { return users ? copy(state.driver, out, size) : UNINITIALIZED; }

int nvmlDeviceGetCount(unsigned *out) { return count(out); }
int nvmlDeviceGetCount_v2(unsigned *out) { return count(out); }

int nvmlDeviceGetHandleByIndex(unsigned index, struct gpu **out) { return handle(index, out); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct gpu **out) { return handle(index, out); }

int nvmlDeviceGetPciInfo(struct gpu *gpu, struct pci_info *out) { return pci_info(gpu, out); }
int nvmlDeviceGetPciInfo_v2(struct gpu *gpu, struct pci_info *out) { return pci_info(gpu, out); }
int nvmlDeviceGetPciInfo_v3(struct gpu *gpu, struct pci_info *out) { return pci_info(gpu, out); }

int nvmlDeviceGetUUID(struct gpu *gpu, char *out, unsigned size) { return check(gpu) ?: copy(gpu->uuid, out, size); }
int nvmlDeviceGetSerial(struct gpu *gpu, char *out, unsigned size) { return check(gpu) ?: copy(gpu->serial, out, size); }
int nvmlDeviceGetName(struct gpu *gpu, char *out, unsigned size) { return check(gpu) ?: copy(gpu->name, out, size); }

// ASK returns early unless the GPU answers and the property has a value.
#define ASK(property) \
	do { \
		int code = check(gpu) ?: gpu->property < 0 ? -gpu->property : SUCCESS; \
		if (code) return code; \
	} while (0)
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

int nvmlDeviceGetMigMode(struct gpu *gpu, unsigned *current, unsigned *pending) {
	ASK(mig);
	*current = *pending = gpu->mig;
	return SUCCESS;
}

int nvmlDeviceGetTemperatureThreshold(struct gpu *gpu, int kind, unsigned *out) {
	enum { MEMORY_MAX = 2, GPU_MAX = 3 };
	ASK(temperature_limit);
	*out = kind == GPU_MAX ? gpu->temperature_limit : kind == MEMORY_MAX ? 95 : 92;
	return SUCCESS;
}

// Every healthy GPU has had corrected errors, and this one has had uncorrected ones in an earlier life.
int nvmlDeviceGetTotalEccErrors(struct gpu *gpu, int uncorrected, int aggregate, unsigned long long *out) {
	ASK(uncorrected);
	*out = !uncorrected ? 1000 : aggregate ? gpu->uncorrected + 2 : gpu->uncorrected;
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
	if (gpu->mig > 0) return NOT_SUPPORTED;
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
	*up = link < gpu->links_up && gpu->mig <= 0;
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

int nvmlDeviceGetGpuFabricInfo(struct gpu *gpu, struct fabric_v1 *out) {
	ASK(fabric);
	*out = (struct fabric_v1){.state = gpu->fabric, .status = gpu->fabric_status};
	return SUCCESS;
}

int nvmlDeviceGetGpuFabricInfoV(struct gpu *gpu, struct fabric_v2 *out) {
	ASK(fabric);
	VERSIONED(out, 2);
	out->state = gpu->fabric, out->status = gpu->fabric_status, out->health = gpu->fabric_health;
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
