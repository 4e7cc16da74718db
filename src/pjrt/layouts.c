/* The Layouts extension. Every buffer is row-major, so a layout depends only on the rank. */
#include <stdio.h>

#include "pjrt/plugin.h"

static char texts[LZ_MAX_RANK + 1][3 * LZ_MAX_RANK + 2];

static void write_texts(void)
{
    for (int rank = 0; rank <= LZ_MAX_RANK; rank++) {
        char *at = stpcpy(texts[rank], "{");
        for (int axis = rank; axis--;)
            at += sprintf(at, axis ? "%d," : "%d", axis);
        *at = '}';
    }
}

const char *pjrt_row_major(int rank)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, write_texts);
    return texts[rank];
}

pjrt_error *pjrt_Layouts_MemoryLayout_Destroy(pjrt_object_args *args)
{
    (void)args;
    return NULL;
}

pjrt_error *pjrt_Layouts_MemoryLayout_Serialize(pjrt_lent_args *args)
{
    return pjrt_lend(args, args->object, strlen(args->object));
}

pjrt_error *pjrt_Layouts_PJRT_Client_GetDefaultLayout(pjrt_default_layout_args *args)
{
    lz_array_type type;
    PJRT_PASS(pjrt_import_type(args->type, args->shape, args->rank, &type));
    args->layout = pjrt_row_major(args->type == PJRT_TOKEN_TYPE ? 0 : type.rank);
    return NULL;
}

pjrt_error *pjrt_Layouts_PJRT_Buffer_MemoryLayout(pjrt_pointer_args *args)
{
    const pjrt_buffer *buffer = args->object;
    return ANSWER(args, pjrt_row_major(buffer->type.rank));
}

pjrt_error *pjrt_Layouts_PJRT_Executable_GetParameterLayouts(pjrt_counted_args *args)
{
    const pjrt_executable *executable = args->object;
    return ANSWER_LIST(args, executable->layouts, executable->about->signature.n_arguments);
}

pjrt_error *pjrt_Layouts_PJRT_Executable_GetOutputLayouts(pjrt_counted_args *args)
{
    const pjrt_executable *executable = args->object;
    const lz_signature *signature = &executable->about->signature;
    return ANSWER_LIST(args, executable->layouts + signature->n_arguments, signature->n_results);
}
