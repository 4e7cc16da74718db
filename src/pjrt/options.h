/* What Lazuli needs from XLA's compile options, which come as a protocol buffer. */
#ifndef LZ_PJRT_OPTIONS_H
#define LZ_PJRT_OPTIONS_H

#include "pjrt/plugin.h"

/* Finds the device that they name. Fails if they ask for several. */
pjrt_error *pjrt_read_options(const pjrt_client *client, const char *bytes, size_t size,
                              pjrt_device **device);

#endif
