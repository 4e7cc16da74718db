/* Memory for elements: aligned, counted, and cached so that a warm call asks the system for none.
 */
#ifndef LZ_RUNTIME_BUFFERS_H
#define LZ_RUNTIME_BUFFERS_H

#include "lazuli/core.h"

enum { LZ_BUFFER_ALIGNMENT = 64 };

/* Not zeroed, and not NULL even for 0 bytes. On failure: NULL, with the thread's message set. */
void *lz_buffer_alloc(lz_device device, int64_t bytes);
/* Takes the size that was asked for. The buffer may be NULL. */
void lz_buffer_free(lz_device device, void *buffer, int64_t bytes);

/* Buffers are cached by class. Sizes are rounded up to one, and there are four to each doubling. */
enum { LZ_SIZE_CLASSES = 4 * 57 };

typedef struct lz_size_class {
    int index;
    int64_t capacity;
} lz_size_class;

lz_size_class lz_size_class_of(int64_t bytes);

/* Gives every cached buffer back to the system. */
void lz_buffers_release(void);

#endif
