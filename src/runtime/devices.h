/* Which devices there are. */
#ifndef LZ_RUNTIME_DEVICES_H
#define LZ_RUNTIME_DEVICES_H

#include "lazuli/core.h"

/* Fails, saying why, if the device cannot be used. */
lz_status lz_check_device(lz_device device);

static inline bool lz_same_device(lz_device a, lz_device b)
{
    return a.kind == b.kind && a.index == b.index;
}

#endif
