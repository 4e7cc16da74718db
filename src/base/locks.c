#include "base/locks.h"

#include <pthread.h>

static struct {
    _Alignas(128) pthread_mutex_t mutex;
    pthread_cond_t changed;
} locks[] = {[0 ... LZ_LOCK_COUNT - 1] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER}};

void lz_lock(lz_lock_id id)
{
    pthread_mutex_lock(&locks[id].mutex);
}

void lz_unlock(lz_lock_id id)
{
    pthread_mutex_unlock(&locks[id].mutex);
}

void lz_lock_wait(lz_lock_id id)
{
    pthread_cond_wait(&locks[id].changed, &locks[id].mutex);
}

void lz_lock_notify(lz_lock_id id)
{
    pthread_cond_broadcast(&locks[id].changed);
}

static void lock_all(void)
{
    for (int id = 0; id < LZ_LOCK_COUNT; id++)
        lz_lock(id);
}

static void unlock_all(void)
{
    for (int id = 0; id < LZ_LOCK_COUNT; id++)
        lz_unlock(id);
}

/* A condition variable would wait for the parent's sleepers to wake. */
static void unlock_all_in_child(void)
{
    for (int id = 0; id < LZ_LOCK_COUNT; id++)
        pthread_cond_init(&locks[id].changed, NULL);
    unlock_all();
}

__attribute__((constructor)) static void hold_across_forks(void)
{
    pthread_atfork(lock_all, unlock_all, unlock_all_in_child);
}
