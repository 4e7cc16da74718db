/* Cubins on the disk, each under the names of all the kernels in it.

   The cache only ever saves time: nothing here fails. A file appears whole or not at all, and one
   that is damaged anyway is ignored and replaced, so any number of processes may share a folder. */
#ifndef LZ_CUDA_DRIVER_DISK_CACHE_H
#define LZ_CUDA_DRIVER_DISK_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct lz_cubin {
    char *bytes; /* from lz_heap_alloc */
    size_t size;
    uint64_t checksum;
} lz_cubin;

/* The caller frees the bytes, which are NULL if there is no sound file. */
lz_cubin lz_disk_cache_read(int architecture, const char *name);
void lz_disk_cache_write(int architecture, lz_cubin cubin, int n_names, const char *const *names);
/* If the folder is past its limit, deletes the files that were used longest ago. */
void lz_disk_cache_trim(void);

#endif
