/* Whole files: reading, mapping and replacing them. Messages begin with the path. */
#ifndef LZ_FORMATS_FILES_H
#define LZ_FORMATS_FILES_H

#include <stdio.h>

#include "runtime/array.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are stored as files have them");

/* Fails with LZ_ERR_IO, as "PATH: cannot VERB: " and what errno says. */
lz_status lz_fail_on_file(const char *path, const char *verb);

/* When an allocation fails, Jansson and libzip may blame something else, or go on without a part of
   the data. Only errno tells. Between these two, such a failure replaces the status. */
void lz_watch_memory(void);
lz_status lz_unless_starved(const char *path, lz_status status);

/* size is -1 for a pipe or a device. */
lz_status lz_file_open(const char *path, FILE **file, int64_t *size);
/* The caller frees the bytes with lz_heap_free. */
lz_status lz_file_read(const char *path, char **bytes, size_t *size);
/* Writes to the block do not reach the file. */
lz_status lz_file_map(const char *path, lz_block **block);

/* It need not look for errors on the stream. */
typedef lz_status lz_file_writer(FILE *file, const void *context);
/* Writes a new file beside the old one and renames it once it is on the disk, so that a failure or
   a kill leaves the old one whole. A pipe or a device is written to directly. */
lz_status lz_file_replace(const char *path, lz_file_writer *writer, const void *context);

/* Adds an array's elements, in row-major order. */
lz_status lz_file_put_elements(FILE *file, const lz_array *array);
/* Other programs take any byte but 0 for true. This makes those of a dense array 1. */
void lz_normalise_booleans(lz_array *array);

#endif
