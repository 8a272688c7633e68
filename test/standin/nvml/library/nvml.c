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
};

enum { MAX_GPUS = 16 };

// nvmlPciInfo_t.
struct pci_info {
	char legacy_bus_id[16];
	unsigned domain, bus, device, device_id, subsystem_id;
	char bus_id[32];
};

// A device handle points at one of these.
struct gpu {
	unsigned domain, bus, device;
	char uuid[96], serial[30];
	bool lost;
};

static struct {
	char driver[80];
	int init_code;
	bool hang, crash;
	unsigned count;
	struct gpu gpus[MAX_GPUS];
} state;

static unsigned users;

static bool parse_gpu(const char *line) {
	struct gpu gpu = {0};
	char flag[16] = "";
	int fields = sscanf(line, " gpu %x:%x:%x.0 %95s %29s %15s", &gpu.domain, &gpu.bus, &gpu.device, gpu.uuid, gpu.serial, flag);
	gpu.lost = !strcmp(flag, "lost");
	if (fields != (gpu.lost ? 6 : 5) || state.count == MAX_GPUS) return false;
	state.gpus[state.count++] = gpu;
	return true;
}

static bool parse_line(const char *line) {
	char word[16];
	if (sscanf(line, "%15s", word) != 1 || word[0] == '#') return true;
	if (!strcmp(word, "driver")) return sscanf(line, " driver %79s", state.driver) == 1;
	if (!strcmp(word, "init")) return sscanf(line, " init %d", &state.init_code) == 1;
	if (!strcmp(word, "hang")) return state.hang = true;
	if (!strcmp(word, "crash")) return state.crash = true;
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
int nvmlDeviceGetName(struct gpu *gpu, char *out, unsigned size) { return check(gpu) ?: copy("NVIDIA H100 80GB HBM3 (stand-in)", out, size); }
