/* A child of fork has none of its parent's threads, so work that they had not finished is lost. */
#include "pjrt/plugin.h"

static int generation;
static pthread_mutex_t renewing = PTHREAD_MUTEX_INITIALIZER;

static void begin_generation(void)
{
    generation++;
    pthread_mutex_init(&renewing, NULL);
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, begin_generation);
}

int pjrt_generation(void)
{
    return generation;
}

void pjrt_renew(atomic_int *made_in, void (*renew)(void *object), void *object)
{
    if (*made_in == generation)
        return;
    pthread_mutex_lock(&renewing);
    if (*made_in != generation)
        renew(object);
    *made_in = generation;
    pthread_mutex_unlock(&renewing);
}
