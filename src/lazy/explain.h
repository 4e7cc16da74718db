/* Saying why a program is compiled. */
#ifndef LZ_LAZY_EXPLAIN_H
#define LZ_LAZY_EXPLAIN_H

#include "compiler/cache.h"
#include "lazy/context.h"

/* A key is a trace's code, a word for each leaf that says whether it is donated, and then these. */
enum { LZ_KEY_DEVICE, LZ_KEY_THREADS };

/* If the context or the environment asks for it, reports how the key, which the cache lacks,
   differs from the most similar one that it has. */
void lz_explain_miss(const lz_context *context, lz_cache *cache, const int64_t *key,
                     lz_tensor *const *leaves);

#endif
