#include "cpu/staging.h"

#include "routines/effort.h"
#include "routines/transpose.h"

static int64_t row_bytes(const lz_grid *grid, int bytes)
{
    return lz_spread(grid->tile[grid->n - 1] * bytes);
}

static bool describe(const lz_part *part, const lz_schedule *s, const lz_instr *load,
                     struct lz_staged *staged)
{
    int bytes = lz_dtypes[load->code.detail].bytes;
    if (load->code.op != LZ_K_LOAD || load->buffer == LZ_SCRATCH)
        return false;
    *staged = (struct lz_staged){load->buffer, bytes, load->number, {0}};
    for (int i = 0; i < load->n_terms; i++) {
        lz_term term = part->terms[load->first_term + i];
        int axis = lz_grid_axis(s, (int)term.atom);
        if (axis < 0)
            return false;
        staged->strides[axis] = term.scale;
    }
    return staged->strides[s->across] == 1 && staged->strides[s->grid.n - 1] >= LZ_FAR_STRIDE;
}

static bool is_written(const lz_part *part, int buffer)
{
    for (const lz_instr *instr = part->instrs; instr < part->instrs + part->n_instrs; instr++)
        if (instr->code.op == LZ_K_STORE && instr->buffer == buffer)
            return true;
    return false;
}

lz_staging lz_stage_loads(lz_arena *arena, lz_part *part, const lz_schedule *schedule,
                          int n_parameters)
{
    lz_staging staging = {.first_parameter = n_parameters};
    const lz_grid *grid = &schedule->grid;
    if (schedule->across < 0 || !(schedule->flags[schedule->grid_loops[grid->n - 1]] & LZ_VARIES))
        return staging;
    lz_instr *instrs = LZ_COPY(arena, part->instrs, part->n_instrs);
    lz_term *terms = LZ_NEW(arena, lz_term, part->n_terms + 2 * LZ_MOST_STAGED);
    part->instrs = instrs;
    part->terms = memcpy(terms, part->terms, part->n_terms * sizeof *terms);

    for (int at = 1; at < part->n_instrs && staging.n < LZ_MOST_STAGED; at++) {
        struct lz_staged *staged = &staging.loads[staging.n];
        if (!describe(part, schedule, &instrs[at], staged) || is_written(part, staged->buffer))
            continue;
        int64_t stride = row_bytes(grid, staged->bytes);
        staging.bytes += grid->tile[schedule->across] * stride;
        instrs[at].buffer = n_parameters + staging.n++;
        instrs[at].number = 0;
        instrs[at].first_term = part->n_terms;
        instrs[at].n_terms = 2;
        terms[part->n_terms++] =
            (lz_term){schedule->grid_loops[schedule->across], stride / staged->bytes};
        terms[part->n_terms++] = (lz_term){schedule->grid_loops[grid->n - 1], 1};
    }
    return staging;
}

void lz_fill_stages(const lz_staging *staging, const lz_schedule *schedule, const lz_box *box,
                    void **parameters, char *room)
{
    const lz_grid *grid = &schedule->grid;
    int down = schedule->across, along = grid->n - 1;
    int64_t rows = box->axis[down].end - box->axis[down].begin;
    int64_t columns = box->axis[along].end - box->axis[along].begin;
    for (int i = 0; i < staging->n; i++) {
        const struct lz_staged *load = &staging->loads[i];
        int64_t first = load->offset, stride = row_bytes(grid, load->bytes), size = load->bytes;
        for (int a = 0; a < grid->n; a++)
            first += box->axis[a].begin * load->strides[a];
        lz_transpose_tile(&(lz_transposition){size, rows, columns,
                                              (char *)parameters[load->buffer] + first * size, room,
                                              load->strides[along] * size, stride});
        parameters[staging->first_parameter + i] =
            room - (box->axis[down].begin * stride + box->axis[along].begin * size);
        room += grid->tile[down] * stride;
    }
}
