#include "runtime/devices.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

lz_status lz_check_device(lz_device device)
{
    if (device.kind == LZ_DEVICE_CUDA)
        return lz_fail(LZ_ERR_DEVICE, "cannot use cuda:%d: this build has no CUDA back end",
                       device.index);
    if (device.kind != LZ_DEVICE_CPU || device.index != 0)
        return lz_fail(LZ_ERR_DEVICE, "there is no device of kind %d with index %d", device.kind,
                       device.index);
    return LZ_OK;
}

static bool is_index(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits < 10 && !text[digits];
}

lz_status lz_device_find(const char *name, lz_device *device)
{
    if (!name || !device)
        return lz_fail(LZ_ERR_ARGUMENT, "lz_device_find: the name or the device is NULL");
    if (strcmp(name, "cpu") == 0)
        *device = (lz_device){LZ_DEVICE_CPU, 0};
    else if (strcmp(name, "cuda") == 0)
        *device = (lz_device){LZ_DEVICE_CUDA, 0};
    else if (strncmp(name, "cuda:", 5) == 0 && is_index(name + 5))
        *device = (lz_device){LZ_DEVICE_CUDA, (int32_t)strtol(name + 5, NULL, 10)};
    else
        return lz_fail(LZ_ERR_ARGUMENT, "unknown device '%s': expected cpu, cuda or cuda:N", name);
    lz_threads(); /* reads the cgroup's files now, and not in the first compilation */
    return lz_check_device(*device);
}
