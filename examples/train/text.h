/* A UTF-8 text as a sequence of symbols, which number its distinct characters in their order. */
#ifndef TRAIN_TEXT_H
#define TRAIN_TEXT_H

#include <stdint.h>

typedef struct text {
    int64_t length;
    int32_t *symbols;
    int32_t n_symbols;
    int32_t *alphabet; /* the code point of each symbol */
} text;

/* It leaves out a byte order mark, and the CR of each CRLF. It exits if the file is not text. */
text text_read(const char *path);
void text_free(text *t);

/* Zeroed. It exits if there is no memory. */
void *allocate(int64_t count, int64_t size);

#endif
