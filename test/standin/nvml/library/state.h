// What the files of the stand-in library share.
#include "api.h"

#pragma GCC visibility push(hidden)

// What a gpu line may set, and the values of a healthy H100. A value of -N makes its query return the code N.
// link_errors are recoveries, which the field link_field counts; link_noise is replays and bit errors.
// cluster is each byte of the fabric's cluster UUID. With persistence=0, the registration is in progress
// for register_ms after each Init. If MIG is turned on before it has completed, it stays as it is until MIG is off.
#define PROPERTIES(X) \
	X(handle, 0) X(recovery, 0) X(persistence, 1) X(mig, 0) X(corrected, 1000) X(uncorrected, 0) X(sram_exceeded, 0) X(repair_pending, 0) \
	X(rows, 0) X(remap_pending, 0) X(remap_failed, 0) X(pages, -NOT_SUPPORTED) X(pages_pending, 0) \
	X(links, 18) X(links_up, 18) X(link_errors, 0) X(link_noise, 0) X(link_field, 162) \
	X(fabric, 3) X(fabric_status, 0) X(fabric_health, 0x80) X(cluster, 0) X(clique, 0) X(register_ms, 0) \
	X(ecc, 1) X(unrepairable, 0) \
	X(width, 16) X(replays, 0) X(clock_events, 0) X(temperature, 41) X(temperature_limit, 87) X(memory_temperature, 45) \
	X(utilization, 0) X(memory_utilization, 0) X(used_mib, 1) X(sm_mhz, 345) X(memory_mhz, 2619) \
	X(power_mw, 71250) X(power_limit_mw, 700000) X(energy_mj, 6156000000) \
	X(busy, 0) X(held, 0) X(create_fails, -1)

struct model {
	const char *word, *name;
	unsigned device_id, memory_mib, major, minor;
	unsigned slice_multiprocessors;
	unsigned instance_mib[MEMORY_SLOTS + 1]; // by the number of memory slots; none without MIG
};

struct gpu {
	unsigned domain, bus, device;
	char uuid[96], serial[30], name[96];
	const struct model *model;
	bool lost;
#define X(name, value) long name;
	PROPERTIES(X)
#undef X
};

enum { MAX_HOLDERS = 8 };

// The driver keeps this much of each GPU's memory for itself.
#define RESERVED_MIB 470ull

// The state file, as of the last Init.
extern struct state {
	char path[PATH_SIZE], driver[80], boot[64], holders[MAX_HOLDERS][256];
	int init_code;
	bool hang, crash, no_reset, old_profiles;
	unsigned count, holder_count, slow_ms;
	struct gpu gpus[MAX_GPUS];
} state;

// How many Inits await their Shutdown.
extern _Atomic unsigned users;

int check(const struct gpu *gpu);
int copy(const char *text, char *out, unsigned size);

struct compute_instance {
	struct gpu_instance *parent; // NULL unless it exists
	unsigned profile;
};

struct gpu_instance {
	struct gpu *gpu; // NULL unless it exists
	unsigned profile;
	struct compute_instance computes[COMPUTE_SLICES]; // by id
};

struct layout {
	bool changed; // until then, the state file's mig word gives the mode
	unsigned current, pending;
	unsigned suspended; // the fabric state in which MIG has stopped the registration, if it has
	struct gpu_instance instances[MEMORY_SLOTS]; // by first memory slot
};

extern struct layout layouts[MAX_GPUS];
static inline struct layout *layout_of(const struct gpu *gpu) { return &layouts[gpu - state.gpus]; }
static inline bool needs_reset(const struct gpu *gpu) { return gpu->model->major < 9; }

// Each brings the layouts up to date and keeps other threads out until the function returns. CHANGING keeps processes out too.
#define READING __attribute__((cleanup(unlock_layouts))) int lock = lock_layouts(false)
#define CHANGING __attribute__((cleanup(unlock_layouts))) int lock = lock_layouts(true)
int lock_layouts(bool changing);
void unlock_layouts(int *lock);
int save_layout(const struct gpu *gpu);
void forget_layouts(void);

bool mig_enabled(const struct gpu *gpu);
unsigned unsuspended_fabric_state(const struct gpu *gpu);
bool is_mig_device(const void *device);
int mig_device_uuid(struct compute_instance *device, char *out, unsigned size);
int mig_device_name(struct compute_instance *device, char *out, unsigned size);
int mig_device_memory(struct compute_instance *device, struct memory *out);
void make_capabilities(unsigned gpu_minor, unsigned instance_id, unsigned compute_id);

#pragma GCC visibility pop

// TRY returns the code of a call that fails.
#define TRY(call) \
	do { \
		int code = (call); \
		if (code) return code; \
	} while (0)
// ASK returns early unless the GPU answers and the property has a value.
#define ASK(property) TRY(check(gpu) ?: gpu->property < 0 ? -gpu->property : SUCCESS)
