/* Tensors' names. A tensor keeps those that it has had, so that reading one needs no lock. */
#include "lazuli/observe.h"
#include "lazy/require.h"

const char *lz_tensor_name(const lz_tensor *x)
{
    const lz_name *name = x ? x->name : NULL;
    return name ? name->text : NULL;
}

lz_tensor *lz_named(lz_tensor *x, const char *name)
{
    LZ_CHECK(lz_require_type(__func__, x, LZ_ANY));
    if (!name)
        return lz_error(__func__, LZ_ERR_ARGUMENT, "the name is NULL");
    const char *current = lz_tensor_name(x);
    if (!current || strcmp(current, name) != 0) {
        size_t size = strlen(name) + 1;
        lz_name *latest = lz_heap_alloc(sizeof *latest + size);
        if (!latest)
            return lz_error_from(LZ_ERR_MEMORY);
        memcpy(latest->text, name, size);
        latest->earlier = atomic_exchange(&x->name, latest);
    }
    return lz_hold(lz_context_current(), lz_keep(x));
}
