// A stand-in for nvidia-smi. Like the real one, it prints its errors to standard output.
#include "../library/api.h"

enum { EXIT_USAGE = 2, EXIT_UNSUPPORTED = 3, EXIT_NOT_FOUND = 6, EXIT_OTHER = 255 };

static void must(int code, const char *what) {
	if (code == SUCCESS) return;
	printf("%s: %s\n", what, nvmlErrorString(code));
	exit(code == VERSION_MISMATCH || code == GPU_IS_LOST ? code : EXIT_OTHER);
}

static unsigned find_gpus(struct gpu **gpus) {
	int code = nvmlInit_v2();
	if (code == DRIVER_NOT_LOADED) {
		puts("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. Make sure that the latest NVIDIA driver is installed and running.");
		exit(code);
	}
	unsigned count = 0;
	must(code ?: nvmlDeviceGetCount_v2(&count), "Failed to initialize NVML");
	for (unsigned i = 0; i < count; i++) must(nvmlDeviceGetHandleByIndex_v2(i, &gpus[i]), "Unable to determine the device handle");
	return count;
}

static int no_devices(void) {
	puts("No devices were found");
	return EXIT_NOT_FOUND;
}

static int list(void) {
	struct gpu *gpus[MAX_GPUS];
	unsigned count = find_gpus(gpus);
	for (unsigned i = 0; i < count; i++) {
		char name[TEXT_SIZE], uuid[TEXT_SIZE];
		must(nvmlDeviceGetName(gpus[i], name, sizeof name) ?: nvmlDeviceGetUUID(gpus[i], uuid, sizeof uuid), "Unable to query the GPU");
		printf("GPU %u: %s (UUID: %s)\n", i, name, uuid);
		struct compute_instance *device;
		for (unsigned j = 0; nvmlDeviceGetMigDeviceHandleByIndex(gpus[i], j, &device) == SUCCESS; j++) {
			must(nvmlDeviceGetName(device, name, sizeof name) ?: nvmlDeviceGetUUID(device, uuid, sizeof uuid), "Unable to query the MIG device");
			printf("  MIG %-11s Device %2u: (UUID: %s)\n", strrchr(name, ' ') + 1, j, uuid);
		}
	}
	return count ? 0 : no_devices();
}

static bool has_address(const struct pci_info *pci, const char *address) {
	return !strcasecmp(address, pci->bus_id) || !strcasecmp(address, pci->legacy_bus_id);
}

// It resets the GPUs at the addresses, or with none given every GPU. One refusal stops them all.
static int reset(char *addresses) {
	struct gpu *gpus[MAX_GPUS];
	struct pci_info pci[MAX_GPUS];
	bool chosen[MAX_GPUS];
	unsigned count = find_gpus(gpus);
	for (unsigned i = 0; i < count; i++) {
		must(nvmlDeviceGetPciInfo_v3(gpus[i], &pci[i]), "Unable to query the GPU");
		chosen[i] = !addresses;
	}
	for (char *address; (address = strsep(&addresses, ","));) {
		unsigned i = 0;
		while (i < count && !has_address(&pci[i], address)) i++;
		if (i == count) return no_devices();
		chosen[i] = true;
	}
	int refusal = SUCCESS, refused = 0;
	for (unsigned i = 0; i < count; i++) {
		int code = chosen[i] ? standin_reset(gpus[i], true) : SUCCESS;
		if (code == SUCCESS) continue;
		if (!refused++) puts("The following GPUs could not be reset:");
		printf("  GPU %s: %s\n", pci[i].bus_id, nvmlErrorString(refusal = code));
	}
	if (refusal == IN_USE) {
		printf("\n%d %s currently being used by one or more other processes (e.g., Fabric Manager, CUDA application, graphics application "
			"such as an X server, or a monitoring application such as another instance of nvidia-smi). Please first kill all processes using %s "
			"and all compute applications running in the system.\n",
			refused, refused == 1 ? "device is" : "devices are", refused == 1 ? "this device" : "these devices");
	}
	if (refusal) return refusal == NOT_SUPPORTED ? EXIT_UNSUPPORTED : EXIT_OTHER;
	for (unsigned i = 0; i < count; i++) {
		if (!chosen[i]) continue;
		must(standin_reset(gpus[i], false), "Unable to reset the GPU");
		printf("GPU %s was successfully reset.\n", pci[i].bus_id);
	}
	puts("All done.");
	return 0;
}

int main(int argc, char **argv) {
	bool resets = argc > 1 && (!strcmp(argv[1], "-r") || !strcmp(argv[1], "--gpu-reset"));
	if (argc == 2 && !strcmp(argv[1], "-L")) return list();
	if (argc == 2 && resets) return reset(NULL);
	if (argc == 4 && resets && !strcmp(argv[2], "-i")) return reset(argv[3]);
	puts("Invalid combination of input arguments. The nvidia-smi stand-in takes -L, or -r [-i ADDRESS[,ADDRESS]...].");
	return EXIT_USAGE;
}
