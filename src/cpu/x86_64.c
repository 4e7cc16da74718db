/* Instruction selection for x86-64 with AVX2, FMA and F16C, under the System V ABI. */
#include <assert.h>

#include "base/dtype.h"
#include "cpu/x86_64_bytes.h"

/* Registers that are not assigned: the frame, and temporaries for one instruction's own use. */
enum { FRAME = RBX, SCALAR_TEMP = RAX, T0 = 14, T1 = 15 };

enum { CMP_EQ = 0, CMP_LT = 1, CMP_LE = 2, CMP_UNORDERED = 3, CMP_NE = 4 };
enum { ROUND_NEAREST = 8, ROUND_DOWN = 9, ROUND_UP = 10 }; /* with the inexact signal suppressed */

/* The lane ops that are one instruction, for i32 (and bool), i64, f32 and f64. */
static const struct direct {
    uint8_t by_lane[4], immediate;
} direct[LZ_KOP_COUNT] = {
    [LZ_K_ADD] = {{X86_PADDD, X86_PADDQ, X86_ADDPS, X86_ADDPD}, 0},
    [LZ_K_SUB] = {{X86_PSUBD, X86_PSUBQ, X86_SUBPS, X86_SUBPD}, 0},
    [LZ_K_MUL] = {{X86_PMULLD, 0, X86_MULPS, X86_MULPD}, 0},
    [LZ_K_DIV] = {{0, 0, X86_DIVPS, X86_DIVPD}, 0},
    [LZ_K_MIN] = {{X86_PMINSD}, 0},
    [LZ_K_MAX] = {{X86_PMAXSD}, 0},
    [LZ_K_UMIN] = {{X86_PMINUD}, 0},
    [LZ_K_UMAX] = {{X86_PMAXUD}, 0},
    [LZ_K_AND] = {{X86_PAND, X86_PAND, X86_ANDPS, X86_ANDPD}, 0},
    [LZ_K_OR] = {{X86_POR, X86_POR, X86_ORPS, X86_ORPD}, 0},
    [LZ_K_XOR] = {{X86_PXOR, X86_PXOR, X86_XORPS, X86_XORPD}, 0},
    [LZ_K_EQ] = {{X86_PCMPEQD, X86_PCMPEQQ, X86_CMPPS, X86_CMPPD}, CMP_EQ},
    [LZ_K_NE] = {{0, 0, X86_CMPPS, X86_CMPPD}, CMP_NE},
    [LZ_K_LT] = {{0, 0, X86_CMPPS, X86_CMPPD}, CMP_LT},
    [LZ_K_LE] = {{0, 0, X86_CMPPS, X86_CMPPD}, CMP_LE},
    [LZ_K_SHL] = {{X86_PSLLV_NARROW, X86_PSLLV_WIDE}, 0},
    [LZ_K_SHR] = {{X86_PSRLV_NARROW, X86_PSRLV_WIDE}, 0},
    [LZ_K_SAR] = {{X86_PSRAVD}, 0},
    [LZ_K_LESSER] = {{0, 0, X86_MINPS, X86_MINPD}, 0},
    [LZ_K_GREATER] = {{0, 0, X86_MAXPS, X86_MAXPD}, 0},
    [LZ_K_SQRT] = {{0, 0, X86_SQRTPS, X86_SQRTPD}, 0},
    [LZ_K_FLOOR] = {{0, 0, X86_ROUNDPS, X86_ROUNDPD}, ROUND_DOWN},
    [LZ_K_CEIL] = {{0, 0, X86_ROUNDPS, X86_ROUNDPD}, ROUND_UP},
    [LZ_K_NEAREST] = {{0, 0, X86_ROUNDPS, X86_ROUNDPD}, ROUND_NEAREST},
};

static x86_op direct_op(lz_opcode code)
{
    return direct[code.op].by_lane[code.from == LZ_LANE_BOOL ? 0 : code.from - LZ_LANE_I32];
}

static x86_op conversion(lz_opcode code)
{
    static const uint8_t from_to[5][5] = {
        [LZ_LANE_I32] = {[LZ_LANE_I64] = X86_PMOVSXDQ, X86_CVTDQ2PS, X86_CVTDQ2PD},
        [LZ_LANE_I64] = {[LZ_LANE_I32] = X86_SHUFPS},
        [LZ_LANE_F32] = {[LZ_LANE_I32] = X86_CVTTPS2DQ, [LZ_LANE_F64] = X86_CVTPS2PD},
        [LZ_LANE_F64] = {[LZ_LANE_I32] = X86_CVTTPD2DQ, [LZ_LANE_F32] = X86_CVTPD2PS},
    };
    if (code.op == LZ_K_UCONVERT)
        return code.lane == LZ_LANE_I64 ? X86_PMOVZXDQ : X86_NONE;
    return from_to[code.from][code.lane];
}

static bool has(lz_opcode code)
{
    switch (code.op) {
    case LZ_K_MUL:
    case LZ_K_MIN:
    case LZ_K_MAX:
    case LZ_K_SELECT:
    case LZ_K_LT:
    case LZ_K_SAR:
    case LZ_K_FMA:
    case LZ_K_PATCH: return true;
    case LZ_K_UMULHI: return code.lane == LZ_LANE_I32;
    case LZ_K_CONVERT:
    case LZ_K_UCONVERT: return conversion(code) != X86_NONE;
    case LZ_K_DECODE:
    case LZ_K_ENCODE: return code.detail == LZ_F16 && code.from != LZ_LANE_F64;
    default: return direct_op(code) != X86_NONE;
    }
}

static unsigned memory_operands(const lz_minstr *m)
{
    if (m->op == LZ_M_LOOP || m->op == LZ_M_REPEAT)
        return 2;
    if (m->op != LZ_M_LANES)
        return m->op == LZ_M_MOVE;
    if (m->code.op == LZ_K_FMA || m->code.op == LZ_K_SELECT)
        return m->code.op == LZ_K_FMA ? 6 : 2;
    if (!direct_op(m->code))
        return 0;
    return lz_kops[m->code.op].commutes ? 3 : 1u << (lz_kops[m->code.op].operands - 1);
}

static x86_rm rm_of(lz_place place)
{
    if (place.kind == LZ_IN_CODE)
        return (x86_rm){.kind = X86_IN_CODE, .offset = place.at};
    return place.kind == LZ_IN_FRAME ? x86_memory(FRAME, place.at) : x86_register(place.at);
}

static bool is_register(lz_place place, int number)
{
    return place.kind == LZ_IN_REGISTER && place.at == number;
}

/* On registers alone. */
static void emit3(lz_assembler *a, x86_op op, int out, int x, int y)
{
    x86_emit(a, op, out, x, x86_register(y), 0);
}

static void emit2(lz_assembler *a, x86_op op, int out, int x)
{
    emit3(a, op, out, 0, x);
}

static void shift(lz_assembler *a, x86_op op, int out, int x, int bits)
{
    x86_emit(a, op, 0, out, x86_register(x), bits);
}

/* The register whose lower half is that half of x. */
static int half_of(lz_assembler *a, int x, bool upper, int temporary)
{
    if (upper)
        x86_emit(a, X86_EXTRACTI128, x, 0, x86_register(temporary), 1);
    return upper ? temporary : x;
}

static void move(lz_assembler *a, lz_place to, lz_place from)
{
    if (to.kind != LZ_IN_REGISTER)
        x86_emit(a, to.vector ? X86_STORE : X86_MOV_OUT, from.at, 0, rm_of(to), 0);
    else if (!is_register(from, to.at))
        x86_emit(a, to.vector ? X86_LOAD : X86_MOV_IN, to.at, 0, rm_of(from), 0);
}

/* Lane ops */

static void call(lz_assembler *a, lz_opcode code, int lanes)
{
    x86_load_number(a, SCALAR_TEMP, (int64_t)lz_call_request(code, lanes));
    x86_link(a, x86_emit_jump(a, X86_CALL_NEAR), a->trampoline);
}

static void patch(lz_assembler *a, lz_opcode code, lz_place out, const lz_place *in)
{
    emit2(a, X86_TESTPS, in[0].at, in[0].at);
    size_t usual = x86_emit_jump(a, X86_JZ);
    for (int k = 0; k < 3; k++)
        x86_emit(a, X86_STORE, in[k].at, 0, x86_memory(FRAME, offsetof(lz_call_area, operands[k])),
                 0);
    call(a, code, 8);
    x86_emit(a, X86_LOAD, out.at, 0, x86_memory(FRAME, offsetof(lz_call_area, result)), 0);
    size_t done = x86_emit_jump(a, X86_JMP);
    x86_link(a, usual, a->n);
    move(a, out, in[1]);
    x86_link(a, done, a->n);
}

static void fused_multiply_add(lz_assembler *a, bool wide, lz_place out, const lz_place *in)
{
    if (is_register(in[0], out.at) && in[1].kind != LZ_IN_REGISTER) {
        x86_emit(a, X86_FMA132_NARROW + wide, out.at, in[2].at, rm_of(in[1]), 0);
    } else if (is_register(in[0], out.at) || is_register(in[1], out.at)) {
        int other = is_register(in[0], out.at) ? in[1].at : in[0].at;
        x86_emit(a, X86_FMA213_NARROW + wide, out.at, other, rm_of(in[2]), 0);
    } else {
        move(a, out, in[2]);
        x86_emit(a, X86_FMA231_NARROW + wide, out.at, in[0].at, rm_of(in[1]), 0);
    }
}

/* The instructions give their second operand for a NaN or for two zeros. Taken both ways round they
   differ only then; the signs of zeros are merged, and the sum is the NaN. */
static void float_extreme(lz_assembler *a, bool least, bool wide, int out, int x, int y)
{
    x86_op pick = (least ? X86_MINPS : X86_MAXPS) + wide;
    emit3(a, pick, T0, x, y);
    emit3(a, pick, T1, y, x);
    emit3(a, least ? X86_ORPS : X86_ANDPS, T0, T0, T1);
    x86_emit(a, X86_CMPPS + wide, T1, x, x86_register(y), CMP_UNORDERED);
    emit3(a, X86_ADDPS + wide, out, x, y);
    x86_emit(a, X86_BLENDVPS, out, T0, x86_register(out), T1);
}

static void convert(lz_assembler *a, const lz_minstr *m, int out, int x, int y)
{
    x86_op op = conversion(m->code);
    if (op == X86_SHUFPS) {
        x86_emit(a, op, T0, x, x86_register(y), 0x88);
        x86_emit(a, X86_PERMQ, out, 0, x86_register(T0), 0xd8);
    } else if (m->code.from == LZ_LANE_F64) {
        emit2(a, op, T0, x);
        emit2(a, op, T1, y);
        x86_emit(a, X86_INSERTI128, out, T0, x86_register(T1), 1);
    } else {
        emit2(a, op, out, half_of(a, x, m->lane, T0));
    }
}

/* Lanes that are below 2^16 become the words of T0's lower half. */
static void pack_words(lz_assembler *a, int x)
{
    emit3(a, X86_PACKUSDW, T0, x, half_of(a, x, true, T1));
}

static void composite_op(lz_assembler *a, const lz_minstr *m, int out, int x, int y)
{
    bool wide = lz_lane_bytes(m->code.from) == 8, least = m->code.op == LZ_K_MIN;
    switch (m->code.op) {
    case LZ_K_LT: emit3(a, X86_PCMPGTD + wide, out, y, x); break;
    case LZ_K_MIN:
    case LZ_K_MAX:
        if (lz_lane_is_float(m->code.lane)) {
            float_extreme(a, least, wide, out, x, y);
            break;
        }
        emit3(a, X86_PCMPGTQ, T0, x, y);
        x86_emit(a, X86_BLENDVPS, out, least ? x : y, x86_register(least ? y : x), T0);
        break;
    case LZ_K_MUL: /* of i64, from the products of their halves */
        shift(a, X86_PSRLQ, T0, x, 32);
        shift(a, X86_PSRLQ, T1, y, 32);
        emit3(a, X86_PMULUDQ, T0, T0, y);
        emit3(a, X86_PMULUDQ, T1, T1, x);
        emit3(a, X86_PADDQ, T0, T0, T1);
        shift(a, X86_PSLLQ, T0, T0, 32);
        emit3(a, X86_PMULUDQ, out, x, y);
        emit3(a, X86_PADDQ, out, out, T0);
        break;
    case LZ_K_UMULHI: /* the odd lanes, then the even ones */
        shift(a, X86_PSRLQ, T0, x, 32);
        shift(a, X86_PSRLQ, T1, y, 32);
        emit3(a, X86_PMULUDQ, T1, T0, T1);
        emit3(a, X86_PMULUDQ, T0, x, y);
        shift(a, X86_PSRLQ, T0, T0, 32);
        x86_emit(a, X86_BLENDPS, out, T0, x86_register(T1), 0xaa);
        break;
    case LZ_K_SAR: /* of i64: a negative number is inverted around a logical shift */
        emit3(a, X86_PXOR, T0, T0, T0);
        emit3(a, X86_PCMPGTQ, T0, T0, x);
        emit3(a, X86_PXOR, T1, x, T0);
        emit3(a, X86_PSRLV_WIDE, T1, T1, y);
        emit3(a, X86_PXOR, out, T1, T0);
        break;
    case LZ_K_DECODE:
        pack_words(a, x);
        emit2(a, X86_CVTPH2PS, out, T0);
        break;
    case LZ_K_ENCODE:
        x86_emit(a, X86_CVTPS2PH, x, 0, x86_register(T0), 0);
        emit2(a, X86_PMOVZXWD, out, T0);
        break;
    default: convert(a, m, out, x, y);
    }
}

static void lane_op(lz_assembler *a, const lz_minstr *m, lz_place out, const lz_place *in)
{
    x86_op op = direct_op(m->code);
    int immediate = direct[m->code.op].immediate;
    bool swap = in[0].kind != LZ_IN_REGISTER;
    if (op && lz_kops[m->code.op].operands == 1)
        x86_emit(a, op, out.at, 0, rm_of(in[0]), immediate);
    else if (op)
        x86_emit(a, op, out.at, in[swap].at, rm_of(in[!swap]), immediate);
    else if (m->code.op == LZ_K_SELECT)
        x86_emit(a, X86_BLENDVPS, out.at, in[2].at, rm_of(in[1]), in[0].at);
    else if (m->code.op == LZ_K_FMA)
        fused_multiply_add(a, m->code.lane == LZ_LANE_F64, out, in);
    else if (m->code.op == LZ_K_PATCH)
        patch(a, m->code, out, in);
    else
        composite_op(a, m, out.at, in[0].at, in[1].at);
}

/* Memory */

static x86_rm address_of(const lz_minstr *m, const lz_place *in)
{
    x86_rm address = x86_memory(in[0].at, m->number);
    if (in[1].kind != LZ_NOWHERE) {
        address.index = (int8_t)in[1].at;
        address.shift = (int8_t)m->shift;
    }
    return address;
}

/* Which of the four forms that extend narrow integers. */
static int extension(lz_dtype stored)
{
    return 2 * lz_dtype_is(stored, LZ_UNSIGNED) + (lz_dtypes[stored].bytes == 2);
}

static void insert(lz_assembler *a, const lz_minstr *m, int out, const lz_place *in)
{
    int bytes = lz_dtypes[m->code.detail].bytes, filled = in[2].kind == LZ_NOWHERE ? out : T0;
    if (bytes < 4) {
        x86_emit(a, X86_MOVSXB + extension(m->code.detail), SCALAR_TEMP, 0, address_of(m, in), 0);
        emit2(a, X86_MOVD_IN, T0, SCALAR_TEMP);
    }
    x86_emit(a, X86_PBROADCASTD + (bytes == 8), filled, 0,
             bytes < 4 ? x86_register(T0) : address_of(m, in), 0);
    if (filled != out)
        x86_emit(a, X86_BLENDPS, out, in[2].at, x86_register(T0),
                 bytes == 8 ? 3 << 2 * m->lane : 1 << m->lane);
}

static void pack(lz_assembler *a, const lz_minstr *m, int out, const lz_place *in)
{
    if (in[2].kind == LZ_NOWHERE) /* so as not to wait for what the register held */
        emit3(a, X86_PXOR, out, out, out);
    x86_emit(a, X86_PINSRB + (lz_dtypes[m->code.detail].bytes == 2), out,
             in[2].kind == LZ_NOWHERE ? out : in[2].at, address_of(m, in), m->lane);
}

/* Stores `size` bytes, a power of two up to 8, from that offset in x's lower half. */
static void extract(lz_assembler *a, x86_rm to, int x, int offset, int size)
{
    if (offset == 0 && size >= 4)
        x86_emit(a, X86_MOVD_OUT + (size == 8), x, 0, to, 0);
    else
        x86_emit(a, X86_PEXTRB + __builtin_ctz(size), x, 0, to, offset / size);
}

static void extract_lane(lz_assembler *a, const lz_minstr *m, x86_rm to, int x, int size)
{
    int offset = m->lane * lz_lane_bytes(m->code.lane);
    extract(a, to, half_of(a, x, offset >= 16, T0), offset % 16, size);
}

static void store(lz_assembler *a, const lz_minstr *m, x86_rm to, int x)
{
    int size = lz_dtypes[m->code.detail].bytes, bytes = size * m->lane;
    if (size < 4) { /* packing saturates, so the upper bits go first */
        shift(a, X86_PSLLD, T0, x, 32 - 8 * size);
        shift(a, X86_PSRLD, T0, T0, 32 - 8 * size);
        pack_words(a, x = T0);
        if (size == 1)
            emit3(a, X86_PACKUSWB, T0, T0, T0);
    }
    if (bytes >= 16) {
        x86_emit(a, bytes == 32 ? X86_STORE : X86_STORE_HALF, x, 0, to, 0);
        to.offset += 16;
        bytes %= 16;
        x = half_of(a, x, bytes, T0);
    }
    for (int piece = 8, offset = 0; piece; piece /= 2)
        if (bytes & piece) {
            extract(a, to, x, offset, piece);
            offset += piece;
            to.offset += piece;
        }
}

static void load(lz_assembler *a, const lz_minstr *m, int out, const lz_place *in)
{
    if (lz_dtypes[m->code.detail].bytes < 4)
        x86_emit(a, X86_PMOVSXBD + extension(m->code.detail), out, 0, address_of(m, in), 0);
    else
        x86_emit(a, in[2].kind == LZ_NOWHERE ? X86_LOAD : X86_MASKMOVPS, out, in[2].at,
                 address_of(m, in), 0);
}

/* Scalars and jumps */

static void add_scaled(lz_assembler *a, int out, lz_place base, int index, int log_scale)
{
    x86_emit(a, X86_LEA, out, 0,
             (x86_rm){X86_MEMORY, (int8_t)base.at, (int8_t)index, (int8_t)log_scale, 0}, 0);
}

static void offset(lz_assembler *a, int out, lz_place base, int64_t number)
{
    if (base.kind == LZ_NOWHERE) {
        x86_load_number(a, out, number);
    } else if (number == (int32_t)number) {
        x86_emit(a, X86_LEA, out, 0, x86_memory(base.at, number), 0);
    } else {
        x86_load_number(a, SCALAR_TEMP, number);
        add_scaled(a, out, base, SCALAR_TEMP, 0);
    }
}

static void scale_add(lz_assembler *a, int out, lz_place base, int x, int64_t scale)
{
    bool adds = base.kind != LZ_NOWHERE;
    if (adds && (scale == 1 || scale == 2 || scale == 4 || scale == 8)) {
        add_scaled(a, out, base, x, __builtin_ctzll(scale));
        return;
    }
    int product = adds || scale != (int32_t)scale ? SCALAR_TEMP : out;
    if (scale == (int32_t)scale) {
        x86_emit(a, X86_IMUL_IMM, product, 0, x86_register(x), (int32_t)scale);
    } else {
        x86_load_number(a, product, scale);
        emit2(a, X86_IMUL, product, x);
    }
    if (adds)
        add_scaled(a, out, base, product, 0);
    else if (product != out)
        emit2(a, X86_MOV_IN, out, product);
}

static void land(lz_assembler *a, size_t after_jump)
{
    x86_link(a, after_jump, a->n);
}

static void compare_and_jump(lz_assembler *a, const lz_minstr *m, size_t head, const lz_place *in)
{
    if (in[1].kind != LZ_NOWHERE)
        x86_emit(a, X86_CMP, in[0].at, 0, rm_of(in[1]), 0);
    else if (in[0].kind != LZ_NOWHERE)
        x86_emit(a, X86_CMP_IMM, 0, 0, rm_of(in[0]), (int32_t)m->number);
    if (m->op == LZ_M_LOOP)
        x86_emit_jump(a, X86_JGE);
    else
        x86_link(a, x86_emit_jump(a, in[0].kind == LZ_NOWHERE ? X86_JMP : X86_JL), head);
}

static void encode(lz_assembler *a, const lz_minstr *m, lz_place out, const lz_place *in)
{
    bool wide = lz_lane_bytes(m->code.lane) == 8;
    switch ((lz_mop)m->op) {
    case LZ_M_MOVE: move(a, out, in[0]); break;
    case LZ_M_FETCH: x86_emit(a, X86_MOV_IN, out.at, 0, address_of(m, in), 0); break;
    case LZ_M_OFFSET: offset(a, out.at, in[0], m->number); break;
    case LZ_M_SCALE_ADD: scale_add(a, out.at, in[0], in[1].at, m->number); break;
    case LZ_M_TO_SCALAR: extract_lane(a, m, rm_of(out), in[0].at, wide ? 8 : 4); break;
    case LZ_M_FROM_SCALAR:
        emit2(a, X86_MOVD_IN + wide, out.at, in[0].at);
        emit2(a, X86_PBROADCASTD + wide, out.at, out.at);
        break;
    case LZ_M_LOAD: load(a, m, out.at, in); break;
    case LZ_M_INSERT: insert(a, m, out.at, in); break;
    case LZ_M_PACK: pack(a, m, out.at, in); break;
    case LZ_M_UNPACK: emit2(a, X86_PMOVSXBD + extension(m->code.detail), out.at, in[0].at); break;
    case LZ_M_STORE: store(a, m, address_of(m, in), in[2].at); break;
    case LZ_M_EXTRACT:
        extract_lane(a, m, address_of(m, in), in[2].at, lz_dtypes[m->code.detail].bytes);
        break;
    case LZ_M_LANES: lane_op(a, m, out, in); break;
    case LZ_M_SWAP:
        x86_emit(a, m->number == 16 ? X86_PERM2F128 : X86_SHUFPS, out.at, in[0].at, rm_of(in[0]),
                 m->number == 16  ? 1
                 : m->number == 8 ? 0x4e
                                  : 0xb1);
        break;
    case LZ_M_CALL: call(a, m->code, m->lane); break;
    case LZ_M_LEAVE:
        emit2(a, X86_TESTPS, in[0].at, in[0].at);
        x86_emit_jump(a, X86_JZ);
        break;
    case LZ_M_LOOP:
    case LZ_M_REPEAT: compare_and_jump(a, m, out.at, in); break;
    }
}

/* Functions */

/* With the two return addresses, these fourteen words keep the stack aligned for a call. */
static const int callee_saved[] = {RBX, RBP, R12, R13, R14, R15};
static const int caller_saved[] = {RCX, RDX, RSI, RDI, R8, R9, R10, R11};

static void enter(lz_assembler *a)
{
    for (int i = 0; i < LZ_COUNT_OF(callee_saved); i++)
        x86_push(a, callee_saved[i]);
    emit2(a, X86_MOV_IN, FRAME, RDX);
}

static void leave(lz_assembler *a)
{
    for (int i = LZ_COUNT_OF(callee_saved) - 1; i >= 0; i--)
        x86_pop(a, callee_saved[i]);
    x86_vzeroupper(a);
    x86_return(a);
}

static void transfer_vectors(lz_assembler *a, x86_op op)
{
    for (int i = 0; i < T0; i++)
        x86_emit(a, op, i, 0, x86_memory(FRAME, offsetof(lz_call_area, saved[32 * i])), 0);
}

/* Calls lz_native_call with the request in SCALAR_TEMP, and keeps every assigned register. */
static void trampoline(lz_assembler *a)
{
    for (int i = 0; i < LZ_COUNT_OF(caller_saved); i++)
        x86_push(a, caller_saved[i]);
    transfer_vectors(a, X86_STORE);
    x86_vzeroupper(a);
    emit2(a, X86_MOV_IN, RDI, SCALAR_TEMP);
    emit2(a, X86_MOV_IN, RSI, FRAME);
    x86_load_number(a, SCALAR_TEMP, (int64_t)(uintptr_t)lz_native_call);
    emit2(a, X86_CALL, 0, SCALAR_TEMP);
    transfer_vectors(a, X86_LOAD);
    for (int i = LZ_COUNT_OF(caller_saved) - 1; i >= 0; i--)
        x86_pop(a, caller_saved[i]);
    x86_return(a);
}

const lz_isa lz_x86_64 = {
    .name = "native x86-64",
    .vector_bytes = 32,
    .registers = {0xffff & ~(1 << SCALAR_TEMP | 1 << FRAME | 1 << RSP), (1 << T0) - 1},
    .buffers_register = RDI,
    .box_register = RSI,
    .frame_register = FRAME,
    .has_indexed_addresses = true,
    .has_masked_loads = true,
    .has = has,
    .memory_operands = memory_operands,
    .trampoline = trampoline,
    .enter = enter,
    .leave = leave,
    .encode = encode,
    .land = land,
};
