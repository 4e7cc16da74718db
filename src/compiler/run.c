/* Running a plan: control flow is followed here, and the back end does the rest. */
#include "base/counters.h"
#include "base/integers.h"
#include "compiler/compiled.h"
#include "runtime/buffers.h"
#include "runtime/threads.h"

typedef struct run {
    const lz_compiled *compiled;
    void **addresses;
    void **saved; /* a stack of the addresses that the open loops began with */
    void *workspace;
    const atomic_bool *cancelled;
} run;

static int64_t tables_offset(const lz_compiled *compiled)
{
    int64_t workspace = lz_greatest(compiled->loaded.workspace_bytes, compiled->plan.call_bytes);
    return compiled->plan.block_bytes + lz_round_up(workspace, LZ_BUFFER_ALIGNMENT);
}

int64_t lz_run_block_bytes(const lz_compiled *compiled)
{
    return tables_offset(compiled) +
           (compiled->plan.n_slots + compiled->plan.n_exchanged) * (int64_t)sizeof(void *);
}

static void exchange_addresses(run *r, int a, int b)
{
    void *address = r->addresses[a];
    r->addresses[a] = r->addresses[b];
    r->addresses[b] = address;
}

static void exchange_contents(char *a, char *b, int64_t bytes)
{
    char held[4096];
    for (int64_t at = 0; at < bytes; at += sizeof held) {
        size_t count = lz_least(sizeof held, bytes - at);
        memcpy(held, a + at, count);
        memcpy(a + at, b + at, count);
        memcpy(b + at, held, count);
    }
}

/* Gives each slot back the address that it had, with the contents that it has. */
static void restore(run *r, lz_slots slots, void *const *original)
{
    for (int i = 0; i < slots.n; i++)
        for (int j = i + 1; r->addresses[slots.at[i]] != original[i]; j++) {
            int slot = slots.at[i], other = slots.at[j];
            if (r->addresses[other] != original[i])
                continue;
            exchange_contents(r->addresses[slot], original[i], r->compiled->plan.slots[slot].bytes);
            exchange_addresses(r, slot, other);
        }
}

static lz_status run_steps(run *r, lz_steps steps);

static lz_status run_while(run *r, const lz_step *step)
{
    lz_slots pairs = {step->operands.n - 1, step->operands.at + 1};
    void **original = r->saved;
    for (int i = 0; i < pairs.n; i++)
        *r->saved++ = r->addresses[pairs.at[i]];
    lz_status status;
    while ((status = run_steps(r, step->branches[0])) == LZ_OK &&
           *(const char *)r->addresses[step->operands.at[0]] &&
           (status = run_steps(r, step->branches[1])) == LZ_OK)
        for (int i = 0; i < pairs.n; i += 2)
            exchange_addresses(r, pairs.at[i], pairs.at[i + 1]);
    restore(r, pairs, original);
    r->saved = original;
    return status;
}

static lz_status run_case(run *r, const lz_step *step)
{
    int32_t index = *(const int32_t *)r->addresses[step->operands.at[0]];
    return run_steps(
        r, step->branches[index < 0 || index >= step->n_branches ? step->n_branches - 1 : index]);
}

static lz_status run_assertion(run *r, const lz_step *step)
{
    const lz_assertion *a = step->assertion;
    lz_status status =
        lz_expect(a->expectation, a->dtype, a->count, r->addresses[step->operands.at[0]],
                  r->addresses[step->operands.at[1]]);
    return status == LZ_OK ? LZ_OK : lz_fail(status, "%s: %s", a->place, lz_last_error());
}

static lz_status run_call(run *r, const lz_step *step)
{
    const lz_target_call *call = step->call;
    void **buffers = (void **)((char *)r->workspace + call->workspace_bytes);
    for (int i = 0; i < step->operands.n; i++)
        buffers[i] = r->addresses[step->operands.at[i]];
    lz_status status = call->target->run(call, buffers, r->workspace);
    if (status == LZ_OK)
        return LZ_OK;
    /* From a run, LZ_ERR_MEMORY promises that nothing has been written. */
    return lz_fail(status == LZ_ERR_MEMORY ? LZ_ERR_CHECK : status, "%s: %s", call->place,
                   lz_last_error());
}

static lz_status run_steps(run *r, lz_steps steps)
{
    lz_status status = LZ_OK;
    for (int i = 0; status == LZ_OK; i++) {
        if (r->cancelled && atomic_load_explicit(r->cancelled, memory_order_relaxed))
            return lz_fail(LZ_ERR_CANCELLED, "the run was cancelled");
        if (i == steps.n)
            break;
        const lz_step *step = &steps.at[i];
        switch (step->kind) {
        case LZ_STEP_WHILE: status = run_while(r, step); break;
        case LZ_STEP_CASE: status = run_case(r, step); break;
        case LZ_STEP_CALL: status = run_call(r, step); break;
        case LZ_STEP_EXPECT: status = run_assertion(r, step); break;
        default:
            r->compiled->backend->run(r->compiled->loaded.code, step, r->addresses, r->workspace);
        }
    }
    return status;
}

lz_status lz_run(const lz_compiled *compiled, void *const *arguments, void *const *results,
                 const atomic_bool *cancelled)
{
    int64_t began = lz_now_ns();
    const lz_plan *plan = &compiled->plan;
    char *block = lz_buffer_alloc(compiled->device, compiled->info.temporary_bytes);
    if (!block)
        return LZ_ERR_MEMORY;
    void **addresses = (void **)(block + tables_offset(compiled));
    for (int i = 0; i < plan->n_slots; i++) {
        const lz_slot *slot = &plan->slots[i];
        switch (slot->kind) {
        case LZ_SLOT_TEMPORARY: addresses[i] = block + slot->at; break;
        case LZ_SLOT_ARGUMENT: addresses[i] = arguments[slot->at]; break;
        case LZ_SLOT_RESULT: addresses[i] = results[slot->at]; break;
        case LZ_SLOT_CONSTANT: addresses[i] = (void *)slot->constant; break;
        }
    }

    run r = {compiled, addresses, addresses + plan->n_slots, block + plan->block_bytes, cancelled};
    uint64_t mode = lz_float_mode_enter();
    lz_status status = run_steps(&r, plan->steps);
    lz_float_mode_leave(mode);
    lz_buffer_free(compiled->device, block, compiled->info.temporary_bytes);
    lz_counter_add(LZ_COUNT_RUNS, 1);
    lz_counter_add(LZ_COUNT_OUTPUTS, status == LZ_OK ? compiled->info.n_results : 0);
    lz_counter_add(LZ_COUNT_RUN_NS, lz_now_ns() - began);
    return status;
}
