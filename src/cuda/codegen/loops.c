/* The loops of a part as CUDA C, shared among threads as mapping.h describes. */
#include <inttypes.h>

#include "base/dtype.h"
#include "base/integers.h"
#include "cuda/codegen/writer.h"

/* The innermost body of a shared nest, while it is being written. */
typedef struct body {
    const lz_shared_nest *nest;
    lz_packing packing;
    const char *spacing; /* between the trips of a pack */
    int64_t spaces;      /* the same, as a number */
    int across;          /* as in lz_grid_mapping */
    const bool *atomic;  /* in a scatter: the old element, and all that depends on it */
} body;

static const lz_instr *instr_at(const lz_cuda_writer *w, int at)
{
    return &w->m.part->instrs[at];
}

static const char *type_at(const lz_cuda_writer *w, int at)
{
    return lz_cu_lane_type(instr_at(w, at)->code.lane);
}

static void define(lz_cuda_writer *w, int at, const char *value)
{
    lz_cu_line(w, "const %s %s = %s;", type_at(w, at), lz_cu_name(w, at), value);
}

/* Code without loops */

static void write_statement(lz_cuda_writer *w, int at, int team)
{
    const lz_instr *instr = instr_at(w, at);
    switch (instr->code.op) {
    case LZ_K_CONST:
    case LZ_K_PHI:
    case LZ_K_LOOP:
    case LZ_K_END: break;
    case LZ_K_LOAD: define(w, at, lz_cu_element(w, at, 0)); break;
    case LZ_K_STORE:
        lz_cu_line(w, "%s%s = %s;",
                   team > 1 ? lz_cu_format(w, "if (member<%d>() == 0) ", team) : "",
                   lz_cu_element(w, at, 0), lz_cu_name(w, instr->in[0]));
        break;
    case LZ_K_WHILE: lz_cu_line(w, "if (!%s) break;", lz_cu_name(w, instr->in[0])); break;
    default: define(w, at, lz_cu_expression(w, at));
    }
}

static void write_barrier(lz_cuda_writer *w, int team)
{
    if (team > 1)
        lz_cu_line(w, "team_barrier<%d>();", team);
}

static void write_loop(lz_cuda_writer *w, int loop, int team);

/* Members wait for each other wherever one could touch what another has yet to finish with. */
void lz_cu_code(lz_cuda_writer *w, int from, int to, int team)
{
    lz_effects pending = {0};
    for (int at = from, next; at < to; at = next) {
        bool loops = lz_op_at(&w->m, at) == LZ_K_LOOP;
        next = loops ? lz_end_of_loop(&w->m, at) + 1 : at + 1;
        lz_effects own = lz_effects_of(&w->m, at, next);
        if ((own.reads & pending.writes) | (own.writes & (pending.reads | pending.writes))) {
            write_barrier(w, team);
            pending = (lz_effects){0};
        }
        pending = (lz_effects){pending.reads | own.reads, pending.writes | own.writes};
        if (loops)
            write_loop(w, at, team);
        else
            write_statement(w, at, team);
    }
}

/* Values that pass from trip to trip */

#define EACH_PHI(w, phi, loop) for (int phi = (loop) + 1; lz_op_at(&(w)->m, phi) == LZ_K_PHI; phi++)

static void declare_phis(lz_cuda_writer *w, int loop)
{
    EACH_PHI(w, phi, loop)
    lz_cu_line(w, "%s v%d = %s;", type_at(w, phi), phi, lz_cu_name(w, instr_at(w, phi)->in[0]));
}

static const char *combination(lz_cuda_writer *w, lz_kop op, lz_lane lane, const char *a,
                               const char *b)
{
    return lz_cu_apply(w, (lz_opcode){op, lane, lane, 0}, (const char *[3]){a, b});
}

static const char *combiner(lz_cuda_writer *w, lz_kop op, lz_lane lane)
{
    const char *type = lz_cu_lane_type(lane);
    return lz_cu_format(w, "[](%s a, %s b) { return %s; }", type, type,
                        combination(w, op, lane, "a", "b"));
}

static void begin_totals(lz_cuda_writer *w, int loop)
{
    EACH_PHI(w, phi, loop)
    {
        lz_opcode code = instr_at(w, phi)->code;
        lz_cu_line(w, "%s v%d = %s;", type_at(w, phi), phi,
                   lz_cu_constant(w, code.lane, lz_lane_identity(code.detail, code.lane)));
    }
}

static void end_totals(lz_cuda_writer *w, int loop, int team)
{
    EACH_PHI(w, phi, loop)
    {
        const lz_instr *instr = instr_at(w, phi);
        lz_opcode code = instr->code;
        lz_cu_line(w, "v%d = team_reduce<%d>(v%d, %s);", phi, team, phi,
                   combiner(w, code.detail, code.lane));
        lz_cu_line(w, "v%d = %s;", phi,
                   combination(w, code.detail, code.lane, lz_cu_name(w, instr->in[0]),
                               lz_cu_name(w, phi)));
    }
}

static void write_unshared_loop(lz_cuda_writer *w, int loop, int team)
{
    int end = lz_end_of_loop(&w->m, loop);
    declare_phis(w, loop);
    const char *test =
        instr_at(w, loop)->code.detail == LZ_LOOP_WHILE
            ? ""
            : lz_cu_format(w, " j%d < %s", loop, lz_cu_size(w, lz_trips_of(&w->m, loop)));
    lz_cu_line(w, "for (%s j%d = 0;%s; j%d++) {", type_at(w, loop), loop, test, loop);
    lz_cu_code(w, loop + 1, end, team);
    EACH_PHI(w, phi, loop) /* one may be another's next value */
    lz_cu_line(w, "const %s next%d = %s;", type_at(w, phi), phi,
               lz_cu_name(w, instr_at(w, phi)->in[1]));
    EACH_PHI(w, phi, loop)
    lz_cu_line(w, "v%d = next%d;", phi, phi);
    if (lz_effects_of(&w->m, loop, end).writes)
        write_barrier(w, team);
    lz_cu_line(w, "}");
}

/* Scatter */

static const bool *find_atomic(lz_cuda_writer *w, int loop)
{
    int end = lz_end_of_loop(&w->m, loop), store = end;
    while (lz_op_at(&w->m, store) != LZ_K_STORE)
        store--;
    bool *atomic = LZ_NEW(w->arena, bool, w->m.part->n_instrs);
    for (int at = loop + 1; at < end; at++) {
        const lz_instr *instr = instr_at(w, at);
        atomic[at] = lz_is_access_at(&w->m, at) && instr->buffer == instr_at(w, store)->buffer;
        for (int i = 0; i < lz_kops[instr->code.op].operands; i++)
            atomic[at] |= atomic[instr->in[i]];
    }
    return atomic;
}

/* The call that makes an element that instruction's value, if the hardware has one; or NULL. */
static const char *hardware_update(lz_cuda_writer *w, const body *b, int store, int value)
{
    static const char *const functions[LZ_KOP_COUNT] = {
        [LZ_K_ADD] = "Add", [LZ_K_AND] = "And", [LZ_K_OR] = "Or",    [LZ_K_XOR] = "Xor",
        [LZ_K_MIN] = "Min", [LZ_K_MAX] = "Max", [LZ_K_UMIN] = "Min", [LZ_K_UMAX] = "Max"};
    const lz_instr *instr = instr_at(w, value);
    lz_kop op = instr->code.op;
    if (!functions[op] || (lz_lane_is_float(instr->code.lane) && op != LZ_K_ADD) ||
        lz_dtypes[instr_at(w, store)->code.detail].bytes < 4)
        return NULL;
    int old = instr->in[!b->atomic[instr->in[0]]], given = instr->in[b->atomic[instr->in[0]]];
    if (lz_op_at(&w->m, old) != LZ_K_LOAD || b->atomic[given])
        return NULL;
    const char *element = lz_cu_element(w, store, 0), *x = lz_cu_name(w, given);
    if (op == LZ_K_MIN || op == LZ_K_MAX)
        return lz_cu_format(w, "atomic%s((i%s *)&%s, as_signed(%s))", functions[op],
                            type_at(w, value) + 1, element, x);
    return lz_cu_format(w, "atomic%s(&%s, %s)", functions[op], element, x);
}

static void write_update(lz_cuda_writer *w, const body *b, int store)
{
    int value = instr_at(w, store)->in[0];
    const lz_instr *choice = instr_at(w, value);
    const char *guard = "", *call;
    if (choice->code.op == LZ_K_SELECT && !b->atomic[choice->in[0]] && b->atomic[choice->in[2]] &&
        lz_op_at(&w->m, choice->in[2]) == LZ_K_LOAD) {
        guard = lz_cu_format(w, "if (%s) ", lz_cu_name(w, choice->in[0]));
        value = choice->in[1];
    }
    if (!b->atomic[value]) {
        lz_cu_line(w, "%s%s = %s;", guard, lz_cu_element(w, store, 0), lz_cu_name(w, value));
    } else if ((call = hardware_update(w, b, store, value))) {
        lz_cu_line(w, "%s%s;", guard, call);
    } else {
        lz_cu_line(w, "%supdate(&%s, [&](%s old) {", guard, lz_cu_element(w, store, 0),
                   lz_cu_element_type(instr_at(w, store)));
        for (int at = b->packing.loop + 1; at <= value; at++)
            if (b->atomic[at])
                define(w, at, lz_op_at(&w->m, at) == LZ_K_LOAD ? "old" : lz_cu_expression(w, at));
        lz_cu_line(w, "return v%d;", value);
        lz_cu_line(w, "});");
    }
}

/* Packs */

static bool is_tiled(const lz_cuda_writer *w, const body *b, int at)
{
    return b->across && lz_is_transposed(&w->m, at, b->across, lz_innermost(b->nest));
}

static bool is_in_pack(const lz_cuda_writer *w, const body *b, int at)
{
    return b->packing.length > 1 && lz_is_access_at(&w->m, at) && !(b->atomic && b->atomic[at]) &&
           lz_is_packed(&w->m, at, b->packing.loop) && !is_tiled(w, b, at);
}

static int end_of_body(const lz_cuda_writer *w, const body *b)
{
    return lz_end_of_loop(&w->m, lz_innermost(b->nest));
}

/* A call that loads or stores the pack of an access. */
static const char *pack_move(lz_cuda_writer *w, const body *b, int at)
{
    bool stores = lz_op_at(&w->m, at) == LZ_K_STORE;
    bool aligned = lz_is_aligned_pack(&w->m, at, b->packing);
    lz_text call = {.arena = w->arena};
    lz_text_format(&call, "%s_%s<%d>(&%s", stores ? "store" : "load",
                   aligned ? "aligned" : "spaced", b->packing.length,
                   lz_cu_element(w, at, b->packing.loop));
    if (!aligned)
        lz_text_format(&call, ", %s",
                       lz_cu_step(w, b->spaces * lz_scale_along(&w->m, at, b->packing.loop)));
    if (stores)
        lz_text_format(&call, ", pack%d", at);
    lz_text_format(&call, b->packing.ragged ? ", count%d)" : ")", b->packing.loop);
    return call.at;
}

static void write_pack_loads(lz_cuda_writer *w, const body *b)
{
    for (int at = b->packing.loop + 1; at < end_of_body(w, b); at++) {
        if (!is_in_pack(w, b, at))
            continue;
        if (lz_op_at(&w->m, at) == LZ_K_LOAD)
            lz_cu_line(w, "const auto pack%d = %s;", at, pack_move(w, b, at));
        else
            lz_cu_line(w, "pack<%s, %d> pack%d;", lz_cu_element_type(instr_at(w, at)),
                       b->packing.length, at);
    }
}

static void write_pack_stores(lz_cuda_writer *w, const body *b)
{
    for (int at = b->packing.loop + 1; at < end_of_body(w, b); at++)
        if (lz_op_at(&w->m, at) == LZ_K_STORE && is_in_pack(w, b, at))
            lz_cu_line(w, "%s;", pack_move(w, b, at));
}

static void open_pack(lz_cuda_writer *w, const body *b)
{
    int loop = b->packing.loop;
    lz_cu_line(w, "#pragma unroll");
    lz_cu_line(w, "for (u32 e = 0; e < %d; e++) {", b->packing.length);
    if (b->packing.ragged)
        lz_cu_line(w, "if (e >= count%d) continue;", loop);
    define(w, loop,
           b->spaces == 1 ? lz_cu_format(w, "first%d + e", loop)
                          : lz_cu_format(w, "first%d + e * %s", loop, b->spacing));
}

static void write_in_trip(lz_cuda_writer *w, const body *b, int at)
{
    bool stores = lz_op_at(&w->m, at) == LZ_K_STORE;
    if (b->atomic && b->atomic[at]) {
        if (stores)
            write_update(w, b, at);
    } else if (is_tiled(w, b, at)) {
        define(w, at, lz_cu_format(w, "tile%d.get(e)", at));
    } else if (!is_in_pack(w, b, at)) {
        write_statement(w, at, 1);
    } else if (stores) {
        lz_cu_line(w, "pack%d.at[e] = %s;", at, lz_cu_name(w, instr_at(w, at)->in[0]));
    } else {
        define(w, at, lz_cu_format(w, "pack%d.at[e]", at));
    }
}

static void write_count(lz_cuda_writer *w, const body *b, const char *condition)
{
    int loop = b->packing.loop;
    lz_cu_line(w, "const u32 count%d = %scount_below<%d, %s>(first%d, %s, %s);", loop, condition,
               b->packing.length, lz_cu_index_type(w), loop, b->spacing,
               lz_cu_size(w, lz_trips_of(&w->m, loop)));
}

/* Shared nests */

static body body_of(lz_cuda_writer *w, const lz_shared_nest *nest, lz_packing packing, int across)
{
    int64_t spaces = across               ? LZ_TILE_SIDE / packing.length
                     : packing.neighbours ? 1
                                          : lz_pieces_of(&w->m, packing.loop, packing, 0, 0);
    const bool *atomic = nest->sharing == LZ_SHARE_UPDATES ? find_atomic(w, packing.loop) : NULL;
    return (body){nest, packing, lz_cu_size(w, spaces), spaces, across, atomic};
}

static int64_t pieces_of(const lz_cuda_writer *w, const body *b, int loop)
{
    return lz_pieces_of(&w->m, loop, b->packing, b->across, lz_innermost(b->nest));
}

static void name_piece(lz_cuda_writer *w, const body *b, int loop, const char *piece)
{
    const char *type = lz_cu_index_type(w);
    if (b->across && (loop == b->across || loop == lz_innermost(b->nest)))
        lz_cu_line(w, "const %s corner%d = %s * %d;", type, loop, piece, LZ_TILE_SIDE);
    else if (loop != b->packing.loop || b->packing.length == 1)
        define(w, loop, piece);
    else if (b->packing.neighbours)
        lz_cu_line(w, "const %s first%d = %s * %d;", type, loop, piece, b->packing.length);
    else
        lz_cu_line(w, "const %s first%d = %s;", type, loop, piece);
}

/* Opens one loop over all of a nest's pieces, and finds where each is in the nest's own loops. */
static void open_nest(lz_cuda_writer *w, const body *b, const char *first, const char *step)
{
    const lz_shared_nest *nest = b->nest;
    const char *type = lz_cu_index_type(w), *piece = lz_cu_format(w, "piece%d", nest->loops[0]);
    int64_t pieces = 1;
    for (int i = 0; i < nest->n; i++)
        pieces *= pieces_of(w, b, nest->loops[i]);
    lz_cu_line(w, "for (%s %s = %s; %s < %s; %s += %s) {", type, piece, first, piece,
               lz_cu_size(w, pieces), piece, step);
    if (nest->n > 1)
        lz_cu_line(w, "%s rest = %s;", type, piece);
    for (int i = nest->n - 1; i > 0; i--)
        name_piece(w, b, nest->loops[i],
                   lz_cu_format(w, "take_digit(rest, %s)",
                                lz_cu_divisor(w, pieces_of(w, b, nest->loops[i]))));
    name_piece(w, b, nest->loops[0], nest->n > 1 ? "rest" : piece);
    for (int at = nest->loops[0] + 1; at < b->packing.loop; at++)
        write_statement(w, at, 1);
}

/* One piece of a nest. Only its outermost loop's PHIs are variables. */
static void write_piece(lz_cuda_writer *w, const body *b, int team)
{
    int outer = b->nest->loops[0], inner = lz_innermost(b->nest), end = end_of_body(w, b);
    bool packed = b->packing.length > 1;
    if (packed)
        open_pack(w, b);
    if (inner != outer)
        EACH_PHI(w, phi, inner)
    define(w, phi, lz_cu_name(w, phi - inner + outer));
    if (packed || b->atomic)
        for (int at = b->packing.loop + 1; at < end; at++)
            write_in_trip(w, b, at);
    else
        lz_cu_code(w, inner + 1, end, team);
    EACH_PHI(w, phi, inner)
    lz_cu_line(w, "v%d = %s;", phi - inner + outer, lz_cu_name(w, instr_at(w, phi)->in[1]));
    if (packed) {
        lz_cu_line(w, "}");
        write_pack_stores(w, b);
    }
}

static void write_packed_piece(lz_cuda_writer *w, const body *b, int team)
{
    if (b->packing.ragged)
        write_count(w, b, "");
    write_pack_loads(w, b);
    write_piece(w, b, team);
}

/* All members go round together. Each computes its pack's terms, the team turns them into running
   totals, and each goes on from there. */
static void write_scan(lz_cuda_writer *w, const body *b, int team)
{
    int loop = b->packing.loop, phi = loop + 1, next = instr_at(w, phi)->in[1];
    const lz_instr *combine = instr_at(w, next);
    lz_opcode code = combine->code;
    const char *type = lz_cu_index_type(w);
    const char *identity = lz_cu_constant(w, code.lane, lz_lane_identity(code.op, code.lane));
    declare_phis(w, loop);
    lz_cu_line(w, "for (%s done = 0; done < %s; done += %d) {", type,
               lz_cu_size(w, lz_trips_of(&w->m, loop)), team * b->packing.length);
    lz_cu_line(w, "const %s first%d = done + member<%d>() * %d;", type, loop, team,
               b->packing.length);
    write_count(w, b, "");
    write_pack_loads(w, b);
    lz_cu_line(w, "pack<%s, %d> totals;", type_at(w, phi), b->packing.length);
    lz_cu_line(w, "for (%s &total : totals.at) total = %s;", type_at(w, phi), identity);

    open_pack(w, b);
    for (int at = loop + 1; at < next; at++)
        if (lz_op_at(&w->m, at) != LZ_K_STORE)
            write_in_trip(w, b, at);
    lz_cu_line(w, "totals.at[e] = %s;", lz_cu_name(w, combine->in[combine->in[0] == phi]));
    lz_cu_line(w, "}");
    lz_cu_line(w, "team_scan<%d>(totals, v%d, %s);", team, phi, combiner(w, code.op, code.lane));

    open_pack(w, b);
    for (int at = loop + 1; at < end_of_body(w, b); at++)
        if (at == next)
            define(w, at, "totals.at[e]");
        else
            write_in_trip(w, b, at);
    lz_cu_line(w, "}");
    write_pack_stores(w, b);
    lz_cu_line(w, "}");
}

static void write_loop(lz_cuda_writer *w, int loop, int team)
{
    lz_shared_nest nest = lz_nest_at(&w->m, loop, team);
    if (nest.sharing == LZ_SHARE_NOTHING) {
        write_unshared_loop(w, loop, team);
        return;
    }
    int each = lz_team_for_trip(&w->m, &nest, team), sharers = team / each;
    body b = body_of(w, &nest, lz_packing_of(&w->m, &nest, sharers), 0);
    if (nest.sharing == LZ_SHARE_SCAN) {
        write_scan(w, &b, team);
        return;
    }
    (team > 1 ? begin_totals : declare_phis)(w, loop);
    const char *first = sharers == 1 ? "0"
                        : each == 1  ? lz_cu_format(w, "member<%d>()", team)
                                     : lz_cu_format(w, "member<%d>() / %d", team, each);
    if (b.packing.length > 1) /* a pack is unrolling enough, and more is slow to compile */
        lz_cu_line(w, "#pragma unroll %d", nest.sharing == LZ_SHARE_TOTALS ? 2 : 1);
    else if (team > 1)
        lz_cu_line(w, "#pragma unroll 1");
    open_nest(w, &b, first, lz_cu_format(w, "%d", sharers));
    write_packed_piece(w, &b, each);
    lz_cu_line(w, "}");
    if (team > 1)
        end_totals(w, loop, team);
}

/* Tiles */

/* Puts a warp's threads along one side of the tile, and each thread's pack along the other. */
static void enter_tile(lz_cuda_writer *w, const body *b, int threads_along)
{
    lz_cu_line(w, "const %s first%d = corner%d + threadIdx.x / %d;", lz_cu_index_type(w),
               b->packing.loop, b->packing.loop, LZ_TILE_SIDE);
    define(w, threads_along,
           lz_cu_format(w, "corner%d + member<%d>()", threads_along, LZ_TILE_SIDE));
    write_count(w, b,
                lz_cu_format(w, "j%d >= %s ? 0 : ", threads_along,
                             lz_cu_size(w, lz_trips_of(&w->m, threads_along))));
}

static void write_tile(lz_cuda_writer *w, const body *b)
{
    int along = lz_innermost(b->nest);
    for (int at = along + 1; at < end_of_body(w, b); at++)
        if (is_tiled(w, b, at))
            lz_cu_line(w, "__shared__ tile<%s> tile%d;", lz_cu_element_type(instr_at(w, at)), at);
    body reading = *b;
    reading.packing.loop = along;
    lz_cu_line(w, "{");
    enter_tile(w, &reading, b->across);
    for (int at = along + 1; at < end_of_body(w, b); at++)
        if (is_tiled(w, b, at))
            lz_cu_line(w, "tile%d.put(%s);", at, pack_move(w, &reading, at));
    lz_cu_line(w, "}");
    enter_tile(w, b, along);
    write_pack_loads(w, b);
    write_barrier(w, LZ_TILE_THREADS);
    write_piece(w, b, 1);
    write_barrier(w, LZ_TILE_THREADS);
}

/* The grid */

void lz_cu_grid(lz_cuda_writer *w, const lz_grid_mapping *g)
{
    int teams = g->threads / g->team;
    const char *block = w->m.wide ? "u64(blockIdx.x)" : "blockIdx.x";
    const char *own = g->team == 1 ? "threadIdx.x" : lz_cu_format(w, "threadIdx.x / %d", g->team);
    const char *team = teams == 1 ? block : lz_cu_format(w, "%s * %d + %s", block, teams, own);
    int64_t scratch = w->m.request->kernel->scratch_bytes;
    if (scratch && g->scratch_on_chip)
        lz_cu_line(w, "u8 *const scratch = (u8 *)shared_scratch%s;",
                   teams == 1 ? "" : lz_cu_format(w, " + %s * %s", own, lz_cu_size(w, scratch)));
    else if (scratch)
        lz_cu_line(w, "u8 *const scratch = spilled + (%s) * %s;", team, lz_cu_size(w, scratch));
    lz_cu_code(w, 1, g->nest.n ? g->nest.loops[0] : w->m.part->n_instrs, g->team);
    if (!g->nest.n)
        return;

    body b = body_of(w, &g->nest, g->packing, g->across);
    lz_cu_line(w, "#pragma unroll 1");
    const char *blocks = w->m.wide ? "u64(gridDim.x)" : "gridDim.x";
    open_nest(w, &b, team, teams == 1 ? blocks : lz_cu_format(w, "%s * %d", blocks, teams));
    if (g->across)
        write_tile(w, &b);
    else
        write_packed_piece(w, &b, g->team);
    if (scratch)
        write_barrier(w, g->team);
    lz_cu_line(w, "}");
}
