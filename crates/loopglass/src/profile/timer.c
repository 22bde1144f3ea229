// Loaded by CUDA into a program that is to be timed. Appends a Chrome trace event for each launch to a file.
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CONCURRENT_KERNEL = 10, FLUSH_FORCED = 1, BUFFER_BYTES = 4 << 20 };

// The start of a kernel's activity record, which is the same in its versions 3 to 13.
struct launch {
    uint32_t kind;
    uint16_t configuration, registers;
    uint64_t partitioning, start, end, completed;
    uint32_t device, context, stream;
    int32_t grid[3], block[3], static_shared, dynamic_shared;
    uint32_t local_each, local_all, correlation;
    int64_t grid_id;
    const char *name;
};
_Static_assert(offsetof(struct launch, name) == 104, "the layout must be CUPTI's");

static int (*next_record)(uint8_t *, size_t, struct launch **);
static int (*flush_all)(uint32_t);
static FILE *out;

static void lend(uint8_t **buffer, size_t *bytes, size_t *most_records) {
    *buffer = malloc(BUFFER_BYTES);
    *bytes = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static void take_back(void *context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t filled) {
    (void)context, (void)stream, (void)bytes;
    for (struct launch *l = NULL; next_record(buffer, filled, &l) == 0;) {
        // A symbol has no quotes. One write for each event keeps those of several processes apart.
        if (l->kind != CONCURRENT_KERNEL || l->end <= l->start || !l->name || strpbrk(l->name, "\"\\")) continue;
        fprintf(out,
                "{\"ph\": \"X\", \"cat\": \"kernel\", \"name\": \"%s\", \"dur\": %llue-3, \"args\": "
                "{\"grid\": [%d, %d, %d], \"block\": [%d, %d, %d], "
                "\"registers per thread\": %u, \"shared memory\": %d}},\n",
                l->name, (unsigned long long)(l->end - l->start), l->grid[0], l->grid[1], l->grid[2], l->block[0],
                l->block[1], l->block[2], l->registers, l->static_shared + l->dynamic_shared);
        fflush(out);
    }
    free(buffer);
}

static void finish(void) { flush_all(FLUSH_FORCED); }

// The program's own copy if it has loaded one, as PyTorch has; then the system's; then those that Loopglass knows of.
static void *open_cupti(void) {
    const char *names[] = {"libcupti.so.13", "libcupti.so.12", "libcupti.so"};
    void *cupti = NULL;
    for (int i = 0; i < 6 && !cupti; i++) cupti = dlopen(names[i % 3], RTLD_NOW | (i < 3 ? RTLD_NOLOAD : 0));
    for (const char *folder = getenv("LOOPGLASS_TIMER_CUPTI"); folder && *folder && !cupti;) {
        int length = (int)strcspn(folder, ":");
        for (int i = 0; i < 3 && !cupti; i++) {
            char path[4096];
            snprintf(path, sizeof path, "%.*s/%s", length, folder, names[i]);
            cupti = dlopen(path, RTLD_NOW);
        }
        folder += length + (folder[length] == ':');
    }
    return cupti;
}

int InitializeInjection(void) {
    const char *path = getenv("LOOPGLASS_TIMER_OUT");
    void *cupti = path && !out ? open_cupti() : NULL;
    if (!cupti) return 1;
    int (*use_buffers)(void *, void *) = dlsym(cupti, "cuptiActivityRegisterCallbacks");
    int (*enable)(int) = dlsym(cupti, "cuptiActivityEnable");
    next_record = dlsym(cupti, "cuptiActivityGetNextRecord");
    flush_all = dlsym(cupti, "cuptiActivityFlushAll");
    if (!use_buffers || !enable || !next_record || !flush_all || !(out = fopen(path, "a"))) return 1;
    static char line[1 << 20];
    setvbuf(out, line, _IOFBF, sizeof line);
    if (use_buffers(lend, take_back) == 0 && enable(CONCURRENT_KERNEL) == 0) atexit(finish);
    return 1;
}
