/* From a scheduled part to machine code on virtual registers.

   A value that varies is a few vectors, called pieces, and each instruction is emitted for all of
   them in turn, which interleaves their chains of dependence. The body of a vector loop is emitted
   twice at most: in a loop over whole steps, and once for the trips left over, whose number is
   known. */
#include <assert.h>

#include "base/dtype.h"
#include "base/hash.h"
#include "base/integers.h"
#include "cpu/machine.h"

enum { MOST_PIECES = 16 };

typedef struct value {
    int32_t pieces[MOST_PIECES];
    int n; /* 1 if it does not vary */
    bool varies;
    bool wide;      /* its lanes have 8 bytes; a bool may be either */
    int32_t scalar; /* of an atom that does not vary, or of a loop: its scalar register */
} value;

/* One emission of a loop's body. */
typedef struct scope {
    bool open;
} scope;

typedef struct vectorizer {
    lz_arena *arena;
    const lz_isa *isa;
    const lz_part *part;
    const lz_schedule *schedule;
    lz_machine_code code;
    value *values;
    bool *is_atom;
    int lanes; /* that the vector loop is being emitted for */
    scope *scope;
    lz_hash_set addresses;
} vectorizer;

/* Instructions */

static int32_t new_register(vectorizer *v, bool vector)
{
    LZ_PUSH(v->arena, v->code.registers, (lz_virtual){vector, 0});
    return v->code.registers.n - 1;
}

static int32_t emit(vectorizer *v, lz_minstr instr)
{
    LZ_PUSH(v->arena, v->code.instrs, instr);
    return instr.out;
}

static int32_t emit_vector(vectorizer *v, lz_minstr instr)
{
    instr.out = new_register(v, true);
    return emit(v, instr);
}

static int32_t emit_scalar(vectorizer *v, lz_mop op, int32_t a, int32_t b, int64_t number)
{
    return emit(v, (lz_minstr){op, .out = new_register(v, false), .in = {a, b}, .number = number});
}

static int32_t emit_move(vectorizer *v, int32_t to, int32_t from)
{
    return emit(v, (lz_minstr){LZ_M_MOVE, .out = to ? to : new_register(v, true), .in = {from}});
}

static int lanes_per_piece(const vectorizer *v, bool wide)
{
    return v->isa->vector_bytes / (wide ? 8 : 4);
}

/* The first count lanes hold first, first + step and so on; the rest are zero. */
static int32_t constant(vectorizer *v, bool wide, int count, int64_t first, int step)
{
    lz_vector_bits bits = {{0}};
    for (int i = 0; i < count; i++) {
        int64_t lane = first + i * step;
        wide ? memcpy(bits.bytes + 8 * i, &lane, 8) : memcpy(bits.bytes + 4 * i, &lane, 4);
    }
    LZ_PUSH(v->arena, v->code.constants, bits);
    int32_t r = new_register(v, true);
    v->code.registers.at[r].constant = v->code.constants.n;
    return r;
}

/* Values */

static bool is_wide(lz_lane lane)
{
    return lz_lane_bytes(lane) == 8;
}

static value blank(const vectorizer *v, bool varies, bool wide)
{
    int n = varies ? (int)lz_divide_up(v->lanes, lanes_per_piece(v, wide)) : 1;
    return (value){.n = n, .varies = varies, .wide = wide};
}

static value uniform(int32_t piece, bool wide)
{
    return (value){.pieces = {piece}, .n = 1, .wide = wide};
}

static value splat(vectorizer *v, bool wide, int64_t bits)
{
    return uniform(constant(v, wide, lanes_per_piece(v, wide), bits, 0), wide);
}

static int32_t piece(const value *x, int i)
{
    return x ? x->pieces[i < x->n ? i : x->n - 1] : 0;
}

/* How many of piece i's lanes are in use. */
static int lanes_in(const vectorizer *v, bool wide, int i)
{
    return (int)lz_least(lanes_per_piece(v, wide), v->lanes - i * lanes_per_piece(v, wide));
}

/* A lane op from lanes of one width to the other. */
static value resize(vectorizer *v, lz_opcode code, const value *x)
{
    value y = blank(v, x->varies, !x->wide);
    for (int i = 0; i < y.n; i++) {
        lz_minstr widens = {LZ_M_LANES, i % 2, .code = code, .in = {piece(x, i / 2)}};
        lz_minstr narrows = {LZ_M_LANES, .code = code,
                             .in = {piece(x, 2 * i), piece(x, 2 * i + 1)}};
        y.pieces[i] = emit_vector(v, y.wide ? widens : narrows);
    }
    return y;
}

/* Only a bool can need it. If its lanes are all alike, it already has both widths. */
static value with_width(vectorizer *v, const value *x, bool wide)
{
    if (x->wide == wide || !x->varies)
        return *x;
    lz_lane to = wide ? LZ_LANE_I64 : LZ_LANE_I32, from = wide ? LZ_LANE_I32 : LZ_LANE_I64;
    return resize(v, (lz_opcode){LZ_K_CONVERT, to, from, 0}, x);
}

static lz_opcode whole_lanes(bool wide)
{
    return (lz_opcode){.lane = wide ? LZ_LANE_I64 : LZ_LANE_I32, .detail = wide ? LZ_I64 : LZ_I32};
}

static value call_for(vectorizer *v, lz_opcode code, const value *const *in, bool varies)
{
    int bytes = v->isa->vector_bytes;
    for (int k = 0; k < 3 && in[k]; k++) {
        value x = blank(v, varies, in[k]->wide);
        int64_t area = offsetof(lz_call_area, operands) + k * sizeof((lz_call_area){0}).operands[0];
        for (int i = 0; i < x.n; i++)
            emit(v,
                 (lz_minstr){LZ_M_STORE, lanes_per_piece(v, x.wide), .code = whole_lanes(x.wide),
                             .in = {LZ_R_FRAME, 0, piece(in[k], i)}, .number = area + i * bytes});
    }
    emit(v, (lz_minstr){LZ_M_CALL, varies ? v->lanes : 1, .code = code});
    value y = blank(v, varies, is_wide(code.lane));
    for (int i = 0; i < y.n; i++)
        y.pieces[i] =
            emit_vector(v, (lz_minstr){varies ? LZ_M_LOAD : LZ_M_INSERT, lanes_per_piece(v, y.wide),
                                       .code = whole_lanes(y.wide), .in = {LZ_R_FRAME},
                                       .number = offsetof(lz_call_area, result) + i * bytes});
    return y;
}

static value apply(vectorizer *v, lz_opcode code, const value *a, const value *b, const value *c)
{
    const value *in[3] = {a, b, c};
    bool varies = false, wide = is_wide(code.from);
    bool all_wide = code.from == LZ_LANE_BOOL && code.lane == LZ_LANE_BOOL;
    for (int k = 0; k < 3 && in[k]; k++) {
        varies |= in[k]->varies;
        all_wide &= in[k]->wide || !in[k]->varies;
    }
    wide |= all_wide && varies;
    if (code.op == LZ_K_BITCAST) {
        value y = with_width(v, a, wide);
        y.wide = wide;
        return y;
    }
    if (!v->isa->has(code))
        return call_for(v, code, in, varies);
    if (code.lane != LZ_LANE_BOOL && is_wide(code.lane) != wide)
        return resize(v, code, a);

    value fitted[3], y = blank(v, varies, wide);
    for (int k = 0; k < 3 && in[k]; k++)
        if (in[k]->wide != wide) {
            fitted[k] = with_width(v, in[k], wide);
            in[k] = &fitted[k];
        }
    for (int i = 0; i < y.n; i++)
        y.pieces[i] =
            emit_vector(v, (lz_minstr){LZ_M_LANES, .code = code,
                                       .in = {piece(in[0], i), piece(in[1], i), piece(in[2], i)}});
    return y;
}

static int32_t lane_to_scalar(vectorizer *v, const value *x, int lane)
{
    int per_piece = lanes_per_piece(v, x->wide);
    return emit(v, (lz_minstr){LZ_M_TO_SCALAR, lane % per_piece, .code = whole_lanes(x->wide),
                               .out = new_register(v, false), .in = {piece(x, lane / per_piece)}});
}

/* Addresses */

typedef struct known_address {
    lz_minstr instr;
    const scope *scope;
} known_address;

static bool same_address(const void *item, const void *key)
{
    const known_address *known = item;
    const lz_minstr *a = &known->instr, *b = key;
    return known->scope->open && a->op == b->op && a->in[0] == b->in[0] && a->in[1] == b->in[1] &&
           a->number == b->number;
}

/* Scalar arithmetic, unless this loop or one around it has done the same. */
static int32_t shared_scalar(vectorizer *v, lz_mop op, int32_t a, int32_t b, int64_t number)
{
    lz_minstr key = {op, .in = {a, b}, .number = number};
    uint64_t hash = lz_hash_mix((uint64_t)a << 40 | (uint64_t)b << 16, (uint64_t)number);
    known_address *known = lz_hash_find(&v->addresses, hash, same_address, &key);
    if (!known) {
        key.out = emit_scalar(v, op, a, b, number);
        known = LZ_COPY(v->arena, (&(known_address){key, v->scope}), 1);
        lz_hash_add(&v->addresses, v->arena, hash, known);
    }
    return known->instr.out;
}

static bool is_access(const lz_instr *instr)
{
    return instr->code.op == LZ_K_LOAD || instr->code.op == LZ_K_STORE;
}

/* The access's buffer, plus those terms with atoms before `limit` that have scalar registers. The
   last such term is left out, and returned, if `last` is given. */
static int32_t address_before(vectorizer *v, const lz_instr *access, int limit, lz_term *last)
{
    int32_t base = access->buffer == LZ_SCRATCH ? LZ_R_FRAME
                                                : shared_scalar(v, LZ_M_FETCH, LZ_R_BUFFERS, 0,
                                                                access->buffer * sizeof(void *));
    lz_term pending = {0};
    for (int i = 0; i < access->n_terms; i++) {
        lz_term term = v->part->terms[access->first_term + i];
        if (term.atom >= limit || !v->values[term.atom].scalar)
            continue;
        if (pending.atom)
            base = shared_scalar(v, LZ_M_SCALE_ADD, base, v->values[pending.atom].scalar,
                                 pending.scale);
        pending = (lz_term){term.atom, term.scale * lz_dtypes[access->code.detail].bytes};
    }
    if (last)
        *last = pending;
    else if (pending.atom)
        base =
            shared_scalar(v, LZ_M_SCALE_ADD, base, v->values[pending.atom].scalar, pending.scale);
    return base;
}

static lz_minstr displaced(vectorizer *v, lz_minstr access, int64_t bytes)
{
    access.number += bytes;
    if (access.number < INT32_MIN / 2 || access.number > INT32_MAX / 2) {
        access.in[0] = emit_scalar(v, LZ_M_OFFSET, access.in[0], 0, access.number);
        access.number = 0;
    }
    return access;
}

/* An instruction on memory, addressed for the first lane, but for any atoms that vary. */
static lz_minstr addressed(vectorizer *v, const lz_instr *access, int loop)
{
    lz_term last;
    lz_minstr m = {.code = access->code,
                   .in = {address_before(v, access, v->part->n_instrs, &last)}};
    int32_t index = v->values[last.atom].scalar;
    if (last.atom && last.atom < loop) { /* the sum was made before the loop */
        m.in[0] = shared_scalar(v, LZ_M_SCALE_ADD, m.in[0], index, last.scale);
    } else if (last.scale == 1 || last.scale == 2 || last.scale == 4 || last.scale == 8) {
        m.in[1] = index;
        m.shift = (uint8_t)__builtin_ctzll(last.scale);
    } else if (last.atom) {
        m.in[1] = shared_scalar(v, LZ_M_SCALE_ADD, 0, index, last.scale);
    }
    int64_t scratch = access->buffer == LZ_SCRATCH ? sizeof(lz_call_area) : 0;
    return displaced(v, m, scratch + access->number * lz_dtypes[access->code.detail].bytes);
}

static lz_minstr addressed_for_lane(vectorizer *v, const lz_instr *access, lz_minstr m,
                                    int64_t stride, int lane)
{
    int bytes = lz_dtypes[access->code.detail].bytes;
    for (int i = 0; i < access->n_terms; i++) {
        lz_term term = v->part->terms[access->first_term + i];
        if (!v->values[term.atom].scalar)
            m.in[0] =
                emit_scalar(v, LZ_M_SCALE_ADD, m.in[0],
                            lane_to_scalar(v, &v->values[term.atom], lane), term.scale * bytes);
    }
    return displaced(v, m, lane * stride * bytes);
}

static value access_memory(vectorizer *v, int at, int loop)
{
    const lz_instr *access = &v->part->instrs[at];
    bool stores = access->code.op == LZ_K_STORE;
    lz_lane_access across = lz_access_across_lanes(v->part, v->schedule->flags, access);
    lz_minstr first = addressed(v, access, loop);
    value x = blank(v, v->schedule->flags[at] & LZ_VARIES, is_wide(access->code.lane));
    int per_piece = lanes_per_piece(v, x.wide);
    for (int i = 0; i < x.n; i++) {
        int count = x.varies ? lanes_in(v, x.wide, i) : 1;
        bool narrow_part = count < per_piece && !stores && lz_dtypes[access->code.detail].bytes < 4;
        bool together = across.stride == 1 && !across.scattered && !narrow_part;
        int32_t data = stores ? piece(&v->values[access->in[0]], i) : 0;
        if (together && !stores && count < per_piece)
            data = constant(v, x.wide, count, -1, 0);
        for (int lane = 0; lane < (together ? 1 : count); lane++) {
            lz_minstr m = addressed_for_lane(v, access, first, across.stride, i * per_piece + lane);
            m.op = stores     ? (together ? LZ_M_STORE : LZ_M_EXTRACT)
                   : together ? LZ_M_LOAD
                              : LZ_M_INSERT;
            m.lane = (uint8_t)(together ? count : lane);
            m.in[2] = data;
            if (stores)
                emit(v, m);
            else
                data = emit_vector(v, m);
        }
        x.pieces[i] = data;
    }
    return x;
}

/* Loops */

static void emit_range(vectorizer *v, int from, int to, int loop);

static bool is_phi(const vectorizer *v, int at)
{
    return v->part->instrs[at].code.op == LZ_K_PHI;
}

static void emit_body(vectorizer *v, int loop, int32_t counter)
{
    scope *outer = v->scope;
    v->scope = LZ_COPY(v->arena, &(scope){true}, 1);
    const lz_instr *head = &v->part->instrs[loop];
    bool wide = is_wide(head->code.lane), vector = v->schedule->flags[loop] & LZ_VARIES;
    value *trip = &v->values[loop];
    *trip = blank(v, vector, wide);
    if (v->schedule->flags[loop] & LZ_IS_DATA) {
        value first = uniform(
            emit_vector(v, (lz_minstr){LZ_M_FROM_SCALAR, .code = head->code, .in = {counter}}),
            wide);
        for (int i = 0, per_piece = lanes_per_piece(v, wide); vector && i < trip->n; i++)
            trip->pieces[i] = constant(v, wide, per_piece, i * per_piece, 1);
        lz_opcode add = {LZ_K_ADD, head->code.lane, head->code.lane, 0};
        *trip = vector ? apply(v, add, &first, trip, NULL) : first;
    }
    trip->scalar = counter;
    emit_range(v, loop + 1, head->in[0], loop);
    v->scope->open = false;
    v->scope = outer;
}

/* What a PHI has for the next trip, as wide as the PHI. */
static value next_of(vectorizer *v, int phi)
{
    return with_width(v, &v->values[v->part->instrs[phi].in[1]], v->values[phi].wide);
}

/* Gives a PHI variables of its own. */
static void begin_phi(vectorizer *v, int phi, value first)
{
    value *x = &v->values[phi];
    *x = blank(v, v->schedule->flags[phi] & LZ_VARIES, is_wide(v->part->instrs[phi].code.lane));
    first = with_width(v, &first, x->wide);
    for (int i = 0; i < x->n; i++)
        x->pieces[i] = emit_move(v, 0, piece(&first, i));
}

/* A PHI's next value may be another PHI, so those are copied before any is assigned. */
static void advance_phis(vectorizer *v, int loop, int32_t last_variable)
{
    int n = 0;
    while (is_phi(v, loop + 1 + n))
        n++;
    value *next = lz_arena_take(v->arena, n, sizeof *next);
    for (int j = 0; j < n; j++) {
        next[j] = next_of(v, loop + 1 + j);
        for (int i = 0; i < next[j].n; i++)
            if (next[j].pieces[i] <= last_variable)
                next[j].pieces[i] = emit_move(v, 0, next[j].pieces[i]);
    }
    for (int j = 0; j < n; j++)
        for (int i = 0; i < v->values[loop + 1 + j].n; i++)
            emit_move(v, v->values[loop + 1 + j].pieces[i], piece(&next[j], i));
}

typedef struct bounds {
    int32_t counter;
    int32_t end; /* 0 if it is the loop's own constant */
} bounds;

static bounds bounds_of(vectorizer *v, int loop)
{
    int axis = lz_grid_axis(v->schedule, loop);
    if (axis < 0)
        return (bounds){emit_scalar(v, LZ_M_OFFSET, 0, 0, 0), 0};
    int64_t at = axis * (int64_t)sizeof((lz_box){0}).axis[0];
    int32_t begin = emit_scalar(v, LZ_M_FETCH, LZ_R_BOX, 0, at);
    return (bounds){begin, emit_scalar(v, LZ_M_FETCH, LZ_R_BOX, 0, at + (int64_t)sizeof(int64_t))};
}

/* Runs the body while a whole step fits. The PHIs must have begun. */
static void emit_steps(vectorizer *v, int loop, bounds b, int step)
{
    const lz_instr *head = &v->part->instrs[loop];
    int64_t limit = head->number - (step - 1);
    int32_t dynamic = b.end && step > 1 ? emit_scalar(v, LZ_M_OFFSET, b.end, 0, 1 - step) : b.end;
    if (!dynamic && limit > INT32_MAX)
        dynamic = emit_scalar(v, LZ_M_OFFSET, 0, 0, limit);
    bool counted = head->code.detail != LZ_LOOP_WHILE, may_skip = b.end && head->number % step;
    int32_t last_variable = v->code.registers.n - 1;

    emit(v, (lz_minstr){LZ_M_LOOP, .in = {may_skip ? b.counter : 0, may_skip ? dynamic : 0}});
    emit_body(v, loop, b.counter);
    advance_phis(v, loop, last_variable);
    if (counted)
        emit(v, (lz_minstr){LZ_M_OFFSET, .out = b.counter, .in = {b.counter}, .number = step});
    emit(v, (lz_minstr){LZ_M_REPEAT, .in = {counted ? b.counter : 0, dynamic}, .number = limit});
}

/* The trips that do not fill a step. Lanes beyond them leave the PHIs as they are. */
static void emit_rest(vectorizer *v, int loop, bounds b)
{
    if (b.end) { /* only the last box has them; a loop of at most one trip finds out */
        emit(v, (lz_minstr){LZ_M_LOOP, .in = {b.counter, b.end}});
        emit_body(v, loop, b.counter);
        emit(v, (lz_minstr){LZ_M_REPEAT, .in = {b.end, b.end}});
        return;
    }
    int end = loop + 1;
    while (is_phi(v, end))
        end++;
    value *before = LZ_COPY(v->arena, &v->values[loop + 1], end - loop - 1);
    for (int phi = loop + 1; phi < end; phi++)
        v->values[phi].n = blank(v, true, v->values[phi].wide).n;
    emit_body(v, loop, b.counter);

    for (int phi = loop + 1; phi < end; phi++) {
        value next = next_of(v, phi), *x = &before[phi - loop - 1];
        lz_lane lane = v->part->instrs[phi].code.lane;
        for (int i = 0; i < v->values[phi].n; i++) {
            int count = lanes_in(v, x->wide, i);
            x->pieces[i] =
                count == lanes_per_piece(v, x->wide)
                    ? piece(&next, i)
                    : emit_vector(v, (lz_minstr){LZ_M_LANES, .code = {LZ_K_SELECT, lane, lane, 0},
                                                 .in = {constant(v, x->wide, count, -1, 0),
                                                        piece(&next, i), x->pieces[i]}});
        }
    }
    memcpy(&v->values[loop + 1], before, (end - loop - 1) * sizeof *before);
}

/* Combines all lanes of a reduction, and its first value, into every lane. */
static value gather_lanes(vectorizer *v, int at)
{
    const lz_instr *phi = &v->part->instrs[at];
    lz_opcode combine = {phi->code.detail, phi->code.lane, phi->code.lane, 0};
    value x = v->values[at];
    v->lanes = lanes_per_piece(v, x.wide);
    value total = {.pieces = {x.pieces[0]}, .n = 1, .varies = true, .wide = x.wide}, other = total;
    for (int i = 1; i < x.n; i++) {
        other.pieces[0] = x.pieces[i];
        total = apply(v, combine, &total, &other, NULL);
    }
    for (int bytes = v->isa->vector_bytes / 2; bytes >= (x.wide ? 8 : 4); bytes /= 2) {
        other.pieces[0] =
            emit_vector(v, (lz_minstr){LZ_M_SWAP, .in = {total.pieces[0]}, .number = bytes});
        total = apply(v, combine, &total, &other, NULL);
    }
    total.varies = false;
    return apply(v, combine, &v->values[phi->in[0]], &total, NULL);
}

/* As many vectors at once as hide latency, unless the code would be long, or run too little to
   repay compiling it, or need many more registers than there are. */
static int choose_step(const vectorizer *v, int loop)
{
    enum { LONGEST = 600, LEAST_WORK = 1500, REGISTERS = 18 };
    const lz_instr *instrs = v->part->instrs;
    int end = instrs[loop].in[0], length = 0, live = 0, most_live = 1;
    bool *seen = LZ_NEW(v->arena, bool, end - loop);
    for (int at = end - 1; at > loop; at--) {
        const lz_instr *instr = &instrs[at];
        lz_lane_access across = lz_access_across_lanes(v->part, v->schedule->flags, instr);
        length += across.scattered ? 64 : across.stride > 1 || across.stride < 0 ? 16 : 1;
        live -= seen[at - loop] * (1 + is_wide(instr->code.lane));
        for (int k = 0; k < lz_kops[instr->code.op].operands; k++) {
            int in = instr->in[k];
            if (in > loop && in < at && !seen[in - loop] && v->schedule->flags[in] & LZ_VARIES) {
                seen[in - loop] = true;
                live += 1 + is_wide(instrs[in].code.lane);
            }
        }
        most_live = live > most_live ? live : most_live;
    }
    int one = lanes_per_piece(v, false), vectors = v->schedule->work < LEAST_WORK ? 1 : 4;
    while (vectors > 1 && (vectors * length > LONGEST || vectors * most_live > REGISTERS ||
                           (vectors / 2) * one >= instrs[loop].number))
        vectors /= 2;
    return vectors * one;
}

static void emit_vector_loop(vectorizer *v, int loop)
{
    int64_t trips = v->part->instrs[loop].number;
    int step = choose_step(v, loop);
    bounds b = bounds_of(v, loop);
    bool repeats = trips > step || (b.end && trips == step);
    v->lanes = repeats ? step : (int)trips;
    for (int phi = loop + 1; is_phi(v, phi); phi++) {
        lz_opcode code = v->part->instrs[phi].code;
        begin_phi(v, phi,
                  splat(v, is_wide(code.lane), (int64_t)lz_lane_identity(code.detail, code.lane)));
    }
    if (repeats) {
        emit_steps(v, loop, b, step);
        v->lanes = (int)(trips % step);
    }
    if (v->lanes)
        emit_rest(v, loop, b);
    for (int phi = loop + 1; is_phi(v, phi); phi++)
        v->values[phi] = gather_lanes(v, phi);
}

static void emit_loop(vectorizer *v, int loop)
{
    for (int at = loop + 1; at < v->part->instrs[loop].in[0]; at++)
        if (is_access(&v->part->instrs[at])) /* hoists what it can of the address */
            address_before(v, &v->part->instrs[at], loop, NULL);
    if (v->schedule->flags[loop] & LZ_VARIES) {
        emit_vector_loop(v, loop);
        return;
    }
    bounds b = bounds_of(v, loop);
    for (int phi = loop + 1; is_phi(v, phi); phi++)
        begin_phi(v, phi, v->values[v->part->instrs[phi].in[0]]);
    emit_steps(v, loop, b, 1);
}

static void emit_range(vectorizer *v, int from, int to, int loop)
{
    for (int at = from; at < to; at++) {
        const lz_instr *instr = &v->part->instrs[at];
        const value *in[3] = {0};
        for (int k = 0; k < lz_kops[instr->code.op].operands; k++)
            in[k] = &v->values[instr->in[k]];
        value *x = &v->values[at];
        switch (instr->code.op) {
        case LZ_K_PHI: break;
        case LZ_K_CONST: *x = splat(v, is_wide(instr->code.lane), instr->number); break;
        case LZ_K_LOAD:
        case LZ_K_STORE: *x = access_memory(v, at, loop); break;
        case LZ_K_RESULT: *x = *in[0]; break;
        case LZ_K_WHILE: emit(v, (lz_minstr){LZ_M_LEAVE, .in = {in[0]->pieces[0]}}); break;
        case LZ_K_LOOP:
            emit_loop(v, at);
            at = instr->in[0];
            continue;
        default: *x = apply(v, instr->code, in[0], in[1], in[2]);
        }
        x->scalar = v->is_atom[at] && !x->varies ? lane_to_scalar(v, x, 0) : 0;
    }
}

lz_machine_code lz_vectorize(lz_arena *arena, const lz_isa *isa, const lz_part *part,
                             const lz_schedule *schedule)
{
    vectorizer v = {arena, isa, part, schedule, .scope = &(scope){true}};
    v.values = LZ_NEW(arena, value, part->n_instrs);
    v.is_atom = LZ_NEW(arena, bool, part->n_instrs);
    for (int i = 0; i < part->n_terms; i++)
        v.is_atom[part->terms[i].atom] = true;
    while (v.code.registers.n <= LZ_R_FRAME)
        new_register(&v, false);
    emit_range(&v, 1, part->n_instrs, 0);
    return v.code;
}
