/* The threads of a block, as coroutines. Each runs until it has to wait, and each warp as far as it
   can go before the next begins, so code that lacks a barrier sees stale data. */
#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "stand_in.h"

enum { MOST_THREADS = 1024, WARP = 32, STACK_BYTES = 1 << 20 };

typedef struct thread {
    enum { READY, IN_WARP, AT_BARRIER, FINISHED } state;
    unsigned lanes;
    unsigned long long offer;
    bool created;
    jmp_buf resume;
} thread;

static thread threads[MOST_THREADS];
static unsigned long long offers[MOST_THREADS];
static bool unanimous; /* at the last barrier */
static jmp_buf scheduler;
static void (*body)(void *const *arguments);
static void *const *arguments;

static __attribute__((noinline)) void pause_as(int state)
{
    thread *self = &threads[emulation.thread.x];
    self->state = state;
    if (!_setjmp(self->resume))
        _longjmp(scheduler, 1);
}

static int barrier(int vote)
{
    threads[emulation.thread.x].offer = vote;
    pause_as(AT_BARRIER);
    return unanimous;
}

static const unsigned long long *meet(unsigned lanes, unsigned long long offer)
{
    unsigned self = emulation.thread.x;
    REQUIRE(lanes >> self % WARP & 1);
    threads[self].lanes = lanes;
    threads[self].offer = offer;
    pause_as(IN_WARP);
    return &offers[self - self % WARP];
}

struct emulation emulation = {.barrier = barrier, .meet = meet};

static void serve(void)
{
    for (;;) {
        body(arguments);
        pause_as(FINISHED);
    }
}

static __attribute__((noinline)) void create(thread *t)
{
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = STACK_BYTES;
    context.uc_stack.ss_sp = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(context.uc_stack.ss_sp != MAP_FAILED);
    makecontext(&context, serve, 0);
    t->created = true;
    setcontext(&context);
}

static __attribute__((noinline)) void resume(unsigned index)
{
    emulation.thread.x = index;
    if (_setjmp(scheduler))
        return;
    if (!threads[index].created)
        create(&threads[index]);
    _longjmp(threads[index].resume, 1);
}

/* Lets go each group of lanes that is all there. */
static bool release_lanes(unsigned first, unsigned count)
{
    bool any = false;
    for (thread *t = &threads[first]; t < &threads[first + count]; t++) {
        bool all = t->state == IN_WARP;
        for (unsigned rest = t->lanes; all && rest; rest &= rest - 1) {
            unsigned lane = __builtin_ctz(rest);
            all = lane < count && threads[first + lane].state == IN_WARP &&
                  threads[first + lane].lanes == t->lanes;
        }
        for (unsigned rest = t->lanes; all && rest; rest &= rest - 1) {
            unsigned other = first + __builtin_ctz(rest);
            offers[other] = threads[other].offer;
            threads[other].state = READY;
        }
        any |= all;
    }
    return any;
}

static void run_warp(unsigned first, unsigned count, bool backward)
{
    do {
        for (unsigned i = 0; i < count; i++) {
            unsigned index = first + (backward ? count - 1 - i : i);
            if (threads[index].state == READY)
                resume(index);
        }
    } while (release_lanes(first, count));
}

void run_block(void (*kernel)(void *const *arguments), void *const *given, bool backward)
{
    unsigned size = emulation.block_size.x, warps = (size + WARP - 1) / WARP;
    body = kernel;
    arguments = given;
    do {
        for (unsigned i = 0; i < size; i++)
            threads[i].state = READY;
        for (unsigned i = 0; i < warps; i++) {
            unsigned first = WARP * (backward ? warps - 1 - i : i);
            run_warp(first, size - first < WARP ? size - first : WARP, backward);
        }
        unanimous = true;
        for (unsigned i = 0; i < size; i++) {
            /* Otherwise some would wait for ever. */
            REQUIRE(threads[i].state != IN_WARP && threads[i].state == threads[0].state);
            unanimous &= threads[i].offer != 0;
        }
    } while (threads[0].state == AT_BARRIER);
}
