#include "cuda/driver/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "base/error.h"

static bool bind_functions(lz_library *library)
{
    void *handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
    for (int i = 0; handle && library->names[i]; i++) {
        void *function = dlsym(handle, library->names[i]);
        if (!function)
            return false;
        memcpy((char *)library->functions + i * sizeof function, &function, sizeof function);
    }
    return handle;
}

void lz_library_require(lz_library *library)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (library->loaded)
        return;
    pthread_mutex_lock(&lock);
    bool loaded = library->loaded || bind_functions(library);
    library->loaded = loaded;
    pthread_mutex_unlock(&lock);
    if (!loaded)
        lz_throw(LZ_ERR_DEVICE, "this needs %s (%s)", library->package, dlerror());
}
