/* Errors are counted, so that one failure can reach everything that waits for it. */
#include <stdarg.h>
#include <stdio.h>

#include "pjrt/plugin.h"

struct pjrt_error {
    atomic_int references;
    pjrt_code code;
    char *message;
};

pjrt_error *pjrt_out_of_memory(void)
{
    static pjrt_error lasting = {1, PJRT_RESOURCE_EXHAUSTED, "out of memory"};
    return pjrt_error_keep(&lasting);
}

pjrt_error *pjrt_fail(pjrt_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *message;
    int length = vasprintf(&message, format, arguments);
    va_end(arguments);
    if (length < 0)
        return pjrt_out_of_memory();
    pjrt_error *error = malloc(sizeof *error);
    if (!error) {
        free(message);
        return pjrt_out_of_memory();
    }
    *error = (pjrt_error){1, code, message};
    return error;
}

static pjrt_code code_of(lz_status status)
{
    switch (status) {
    case LZ_ERR_MEMORY:
    case LZ_ERR_LIMIT: return PJRT_RESOURCE_EXHAUSTED;
    case LZ_ERR_UNSUPPORTED: return PJRT_UNIMPLEMENTED;
    case LZ_ERR_CANCELLED: return PJRT_CANCELLED;
    case LZ_ERR_DEVICE: return PJRT_FAILED_PRECONDITION;
    case LZ_ERR_CHECK:
    case LZ_ERR_COLLECTIVE:
    case LZ_ERR_IO: return PJRT_INTERNAL;
    default: return PJRT_INVALID_ARGUMENT;
    }
}

pjrt_error *pjrt_check(lz_status status)
{
    return status == LZ_OK ? NULL : pjrt_fail(code_of(status), "%s", lz_last_error());
}

pjrt_error *pjrt_error_keep(pjrt_error *error)
{
    if (error)
        error->references++;
    return error;
}

void pjrt_error_drop(pjrt_error *error)
{
    if (!error || --error->references)
        return;
    free(error->message);
    free(error);
}

pjrt_error *pjrt_Error_Destroy(pjrt_object_args *args)
{
    pjrt_error_drop(args->object);
    return NULL;
}

pjrt_error *pjrt_Error_Message(pjrt_list_args *args)
{
    const pjrt_error *error = args->object;
    return ANSWER_TEXT(args, error->message);
}

pjrt_error *pjrt_Error_GetCode(pjrt_int_args *args)
{
    const pjrt_error *error = args->object;
    return ANSWER(args, error->code);
}

/* Ours have no payloads. */
pjrt_error *pjrt_Error_ForEachPayload(pjrt_object_args *args)
{
    (void)args;
    return NULL;
}
