/* Failures. Code that owns resources returns a status. Code whose memory is all in an arena (the
   parser, the builder, the compiler) throws instead, to the nearest lz_try on its thread. */
#ifndef LZ_BASE_ERROR_H
#define LZ_BASE_ERROR_H

#include "lazuli/core.h"

#define LZ_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Sets the thread's message and returns status. The arguments may include lz_last_error(). */
lz_status lz_fail(lz_status status, const char *format, ...) LZ_PRINTF(2, 3);

/* Returns a failure to the caller. For code that has nothing to release yet. */
#define LZ_PASS(call)                                                                              \
    do {                                                                                           \
        lz_status passed_ = call;                                                                  \
        if (passed_ != LZ_OK)                                                                      \
            return passed_;                                                                        \
    } while (0)

/* Sets the thread's message and unwinds. */
_Noreturn void lz_throw(lz_status status, const char *format, ...) LZ_PRINTF(2, 3);

/* Unwinds with the thread's message as it is, unless status is LZ_OK. */
void lz_throw_if(lz_status status);

/* Calls body, and returns LZ_OK or what it threw. */
lz_status lz_try(void (*body)(void *context), void *context);

#endif
