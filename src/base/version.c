#include "lazuli/core.h"

const char *lz_version(void)
{
    return LZ_VERSION;
}
