/* What the stand-in for the driver shares with the kernels that it loads. */
#ifndef EMULATION_H
#define EMULATION_H

struct emulation {
    struct {
        unsigned x;
    } thread, block, block_size, grid_size;
    /* Waits for the block, and returns whether all of its threads voted true. */
    int (*barrier)(int vote);
    /* Waits for those lanes of the warp, and returns what each of the 32 last offered. */
    const unsigned long long *(*meet)(unsigned lanes, unsigned long long offer);
};

enum { MOST_ARGUMENTS = 1024, MOST_SHARED_BYTES = 99 << 10 };

/* A module exports one of these for each kernel, under its name with "_entry" added. */
struct kernel_entry {
    void (*run)(void *const *arguments);
    unsigned most_threads;
    unsigned char sizes[MOST_ARGUMENTS]; /* of its arguments; ends with 0 */
};

#endif
