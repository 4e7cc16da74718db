/* A device's order of work. Its thread starts with the first task that is worth handing over. */
#include <signal.h>

#include "pjrt/plugin.h"

/* How far a caller may run ahead. Waiting tasks keep their arguments alive. */
enum { MOST_UNFINISHED = 32 };

static void *serve(void *context)
{
    pjrt_queue *queue = context;
    pthread_mutex_lock(&queue->lock);
    while (queue->first || !queue->is_closing) {
        pjrt_task *task = queue->first;
        if (!task) {
            pthread_cond_wait(&queue->changed, &queue->lock);
            continue;
        }
        queue->first = task->next;
        pthread_mutex_unlock(&queue->lock);
        task->run(task);
        pthread_mutex_lock(&queue->lock);
        queue->unfinished--;
        pthread_cond_broadcast(&queue->changed);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

/* Threads inherit the signal mask, and the host's handlers must not run on ours. */
static bool start_thread(pjrt_queue *queue)
{
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    queue->has_thread = pthread_create(&queue->thread, NULL, serve, queue) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return queue->has_thread;
}

/* With the lock held. Returns false if the caller is to run the task, which it then may. */
static bool hand_over(pjrt_queue *queue, pjrt_task *task, pjrt_manner manner)
{
    /* An event's listener may start more work, and must not wait for itself. */
    bool is_listener = queue->has_thread && pthread_equal(queue->thread, pthread_self());
    int most = manner == PJRT_NOW ? 0 : MOST_UNFINISHED;
    while (!is_listener && queue->unfinished > most)
        pthread_cond_wait(&queue->changed, &queue->lock);
    if (manner != PJRT_LATER && !queue->unfinished)
        return false;
    if (!queue->has_thread && !start_thread(queue))
        return false;
    task->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = task;
    queue->last = task;
    queue->unfinished++;
    pthread_cond_broadcast(&queue->changed);
    return true;
}

static void forget_work(void *context)
{
    pjrt_queue *queue = context;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    queue->first = NULL;
    queue->unfinished = 0;
    queue->has_thread = false;
}

static void lock(pjrt_queue *queue)
{
    pjrt_renew(&queue->generation, forget_work, queue);
    pthread_mutex_lock(&queue->lock);
}

bool pjrt_queue_run(pjrt_queue *queue, pjrt_task *task, pjrt_manner manner)
{
    lock(queue);
    bool is_handed_over = hand_over(queue, task, manner);
    pthread_mutex_unlock(&queue->lock);
    if (!is_handed_over)
        task->run(task);
    return !is_handed_over;
}

void pjrt_queue_close(pjrt_queue *queue)
{
    lock(queue);
    queue->is_closing = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    if (queue->has_thread)
        pthread_join(queue->thread, NULL);
}
