// Makes one call on the first GPU, through NVIDIA's own header, and prints the outcome.
#include <nvml.h>
#include <stdio.h>
#include <string.h>

static nvmlDevice_t gpu;

static nvmlGpuInstance_t instance_at(unsigned slot) {
	for (unsigned index = 0; index < NVML_GPU_INSTANCE_PROFILE_COUNT; index++) {
		nvmlGpuInstanceProfileInfo_t profile;
		nvmlGpuInstance_t instances[7];
		nvmlGpuInstanceInfo_t info;
		unsigned count;
		if (nvmlDeviceGetGpuInstanceProfileInfo(gpu, index, &profile) || nvmlDeviceGetGpuInstances(gpu, profile.id, instances, &count)) continue;
		while (count--) {
			if (!nvmlGpuInstanceGetInfo(instances[count], &info) && info.placement.start == slot) return instances[count];
		}
	}
	return (nvmlGpuInstance_t){0};
}

// Prints the total memory, then for each profile its index, id, slices, count, memory and placements.
static nvmlReturn_t print_profiles(void) {
	nvmlMemory_t memory;
	nvmlGpuInstanceProfileInfo_t profile;
	nvmlReturn_t code = nvmlDeviceGetMemoryInfo(gpu, &memory) ?: nvmlDeviceGetGpuInstanceProfileInfo(gpu, 0, &profile);
	if (code) return code;
	printf("%llu\n", memory.total >> 20);
	for (unsigned index = 0; index < NVML_GPU_INSTANCE_PROFILE_COUNT; index++) {
		nvmlGpuInstancePlacement_t placements[7];
		unsigned count;
		if (nvmlDeviceGetGpuInstanceProfileInfo(gpu, index, &profile) || nvmlDeviceGetGpuInstancePossiblePlacements(gpu, profile.id, placements, &count)) continue;
		printf("%u %u %u %u %llu ", index, profile.id, profile.sliceCount, profile.instanceCount, profile.memorySizeMB);
		for (unsigned i = 0; i < count; i++) printf("%u", placements[i].start);
		printf(":%u\n", placements[0].size);
	}
	return NVML_SUCCESS;
}

static nvmlReturn_t call(const char *command) {
	unsigned id, slot, size, mode, pending, count;
	nvmlGpuInstance_t instance;
	nvmlComputeInstance_t computes[7];
	nvmlReturn_t code, activation = NVML_SUCCESS;
	if (sscanf(command, "place %u %u:%u", &id, &slot, &size) == 3) {
		return nvmlDeviceCreateGpuInstanceWithPlacement(gpu, id, &(nvmlGpuInstancePlacement_t){slot, size}, &instance);
	}
	if (sscanf(command, "create %u", &id) == 1) return nvmlDeviceCreateGpuInstance(gpu, id, &instance);
	if (sscanf(command, "destroy %u", &slot) == 1) return nvmlGpuInstanceDestroy(instance_at(slot));
	if (sscanf(command, "compute %u in %u", &id, &slot) == 2) return nvmlGpuInstanceCreateComputeInstance(instance_at(slot), id, computes);
	if (sscanf(command, "uncompute %u in %u", &id, &slot) == 2) {
		return nvmlGpuInstanceGetComputeInstances(instance_at(slot), id, computes, &count) ?: count ? nvmlComputeInstanceDestroy(computes[0]) : NVML_ERROR_NOT_FOUND;
	}
	if (sscanf(command, "set %u", &mode) == 1) {
		code = nvmlDeviceSetMigMode(gpu, mode, &activation);
		if (activation) printf("pending: %s", nvmlErrorString(activation));
		return code;
	}
	if (!strcmp(command, "profiles")) return print_profiles();
	if (strcmp(command, "mode")) return NVML_ERROR_FUNCTION_NOT_FOUND;
	if (!(code = nvmlDeviceGetMigMode(gpu, &mode, &pending))) printf("%u %u", mode, pending);
	return code;
}

int main(int argc, char **argv) {
	nvmlReturn_t code = nvmlInit() ?: nvmlDeviceGetHandleByIndex(0, &gpu) ?: call(argv[1]);
	if (code) puts(nvmlErrorString(code));
	return 0;
}
