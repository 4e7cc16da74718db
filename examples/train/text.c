#include "text.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

enum { CODE_POINTS = 0x110000, BYTE_ORDER_MARK = 0xfeff };

void *allocate(int64_t count, int64_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        errx(1, "out of memory");
    return memory;
}

/* With a zero as the delimiter, getdelim reads all of a text. */
static char *read_file(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        err(1, "%s", path);
    char *bytes = NULL;
    size_t capacity = 0;
    ssize_t size = getdelim(&bytes, &capacity, '\0', file);
    if (size < 0 && !feof(file))
        err(1, "%s", path);
    if (size <= 0 || !bytes[size - 1])
        errx(1, "%s: it is %s", path, size <= 0 ? "empty" : "not UTF-8 text");
    fclose(file);
    return bytes;
}

static void read_code_points(const char *path, text *t)
{
    char *bytes = read_file(path);
    size_t count = mbstowcs(NULL, bytes, 0);
    if (count == (size_t)-1)
        errx(1, "%s: it is not UTF-8 text", path);
    wchar_t *wide = allocate((int64_t)count + 1, sizeof *wide);
    mbstowcs(wide, bytes, count);
    t->symbols = allocate((int64_t)count, sizeof *t->symbols);
    for (size_t i = wide[0] == BYTE_ORDER_MARK; i < count; i++) {
        if (wide[i] >= CODE_POINTS)
            errx(1, "%s: it is not UTF-8 text", path);
        if (wide[i] != '\r' || wide[i + 1] != '\n')
            t->symbols[t->length++] = wide[i];
    }
    free(wide);
    free(bytes);
}

text text_read(const char *path)
{
    text t = {.alphabet = allocate(CODE_POINTS, sizeof *t.alphabet)};
    read_code_points(path, &t);
    int32_t *symbol_of = allocate(CODE_POINTS, sizeof *symbol_of);
    for (int64_t i = 0; i < t.length; i++)
        symbol_of[t.symbols[i]] = 1;
    for (int32_t point = 0; point < CODE_POINTS; point++)
        if (symbol_of[point]) {
            symbol_of[point] = t.n_symbols;
            t.alphabet[t.n_symbols++] = point;
        }
    for (int64_t i = 0; i < t.length; i++)
        t.symbols[i] = symbol_of[t.symbols[i]];
    free(symbol_of);
    return t;
}

void text_free(text *t)
{
    free(t->symbols);
    free(t->alphabet);
}
