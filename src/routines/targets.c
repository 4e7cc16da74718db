#include "routines/targets.h"

#include <pthread.h>

#include "routines/lapack/lapack.h"

/* The list only grows, at its head, so it is read without the lock. */
typedef struct added_target {
    lz_target target;
    const struct added_target *next;
    char name[];
} added_target;

static const added_target *_Atomic added;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;

const lz_target *lz_target_find(const char *name)
{
    for (const lz_target *target = lz_lapack_targets; target->name; target++)
        if (strcmp(target->name, name) == 0)
            return target;
    for (const added_target *item = added; item; item = item->next)
        if (strcmp(item->name, name) == 0)
            return &item->target;
    return NULL;
}

static lz_status add_if_new(const lz_target *target)
{
    if (lz_target_find(target->name))
        return lz_fail(LZ_ERR_ARGUMENT, "there is already a function named \"%s\"", target->name);
    size_t size = strlen(target->name) + 1;
    added_target *item = lz_heap_alloc(sizeof *item + size);
    if (!item)
        return LZ_ERR_MEMORY;
    item->target = *target;
    item->target.name = memcpy(item->name, target->name, size);
    item->next = added;
    added = item;
    return LZ_OK;
}

lz_status lz_target_add(const lz_target *target)
{
    pthread_mutex_lock(&adding);
    lz_status status = add_if_new(target);
    pthread_mutex_unlock(&adding);
    return status;
}
