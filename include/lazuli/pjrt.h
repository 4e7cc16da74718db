/* The library is also a PJRT plugin, which is how JAX and other front ends reach a compiler. */
#ifndef LAZULI_PJRT_H
#define LAZULI_PJRT_H

#include "lazuli/core.h"

/* As OpenXLA's pjrt_c_api.h defines it. */
struct PJRT_Api;

LZ_API const struct PJRT_Api *GetPjrtApi(void);

#endif
