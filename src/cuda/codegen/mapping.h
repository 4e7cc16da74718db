/* How a GPU runs one part of a kernel.

   A team of threads runs each stretch of code: all members compute its scalars, and they share the
   trips of its loops. A perfect nest of loops is shared as one, and each of its trips goes to a
   smaller team, often of one thread. The outermost nest is shared by the whole grid. A team is a
   power of two of a warp's threads, or a block, so that it can always meet at a barrier. */
#ifndef LZ_CUDA_CODEGEN_MAPPING_H
#define LZ_CUDA_CODEGEN_MAPPING_H

#include "cuda/codegen/codegen.h"

enum { LZ_WARP = 32, LZ_TILE_SIDE = 32, LZ_TILE_THREADS = 256 };

typedef struct lz_mapping {
    const lz_cuda_request *request;
    const lz_part *part;
    const int *parent; /* for each instruction, the innermost loop around it, or 0 */
    bool wide;         /* indices need 64 bits */
} lz_mapping;

lz_mapping lz_mapping_begin(lz_arena *arena, const lz_cuda_request *request);

static inline lz_kop lz_op_at(const lz_mapping *m, int64_t at)
{
    return m->part->instrs[at].code.op;
}

static inline bool lz_is_access_at(const lz_mapping *m, int at)
{
    return lz_op_at(m, at) == LZ_K_LOAD || lz_op_at(m, at) == LZ_K_STORE;
}

static inline int lz_end_of_loop(const lz_mapping *m, int loop)
{
    return m->part->instrs[loop].in[0];
}

static inline int64_t lz_trips_of(const lz_mapping *m, int loop)
{
    return m->part->instrs[loop].number;
}

/* The scale of the loop's own term in an access. */
int64_t lz_scale_along(const lz_mapping *m, int access, int loop);

/* The memories that some code reads and writes, as bits. Two of them may share a bit. */
typedef struct lz_effects {
    uint64_t reads, writes;
} lz_effects;

lz_effects lz_effects_of(const lz_mapping *m, int from, int to);

typedef enum lz_sharing {
    LZ_SHARE_NOTHING, /* every member makes every trip */
    LZ_SHARE_TRIPS,
    LZ_SHARE_TOTALS,  /* and then the members combine their PHIs */
    LZ_SHARE_SCAN,    /* one PHI is a running total */
    LZ_SHARE_UPDATES, /* a scatter, whose one store is made atomic */
} lz_sharing;

typedef struct lz_shared_nest {
    lz_sharing sharing;
    int n, loops[LZ_MAX_RANK]; /* outermost first */
    int64_t trips;
} lz_shared_nest;

static inline int lz_innermost(const lz_shared_nest *nest)
{
    return nest->loops[nest->n - 1];
}

/* The nest that begins with that loop, when a team of that size meets it. */
lz_shared_nest lz_nest_at(const lz_mapping *m, int loop, int team);

/* The team that takes each trip of a nest that one of that size shares. */
int lz_team_for_trip(const lz_mapping *m, const lz_shared_nest *nest, int team);

/* In a nest with no loop inside it, a thread takes a few trips of one loop at a time. It loads all
   that they need first and stores last, so that many accesses are in flight. */
typedef struct lz_packing {
    int loop, length;
    bool neighbours; /* the trips follow one another; otherwise the threads' trips do */
    bool ragged;     /* some packs are short */
} lz_packing;

lz_packing lz_packing_of(const lz_mapping *m, const lz_shared_nest *nest, int64_t sharers);
/* Whether an access moves evenly through the trips of a pack. */
bool lz_is_packed(const lz_mapping *m, int access, int loop);
/* Whether a pack of neighbours can be one instruction for it. */
bool lz_is_aligned_pack(const lz_mapping *m, int access, lz_packing packing);

/* A load that runs along `across` where its nest runs along `along`, and goes through a tile. */
bool lz_is_transposed(const lz_mapping *m, int access, int across, int along);

typedef struct lz_grid_mapping {
    lz_shared_nest nest; /* has no loops if one team runs the whole part */
    int team, threads;
    lz_packing packing;
    int across; /* if not 0, the nest goes in tiles of this loop and its innermost one */
    int64_t blocks;
    bool scratch_on_chip;
} lz_grid_mapping;

lz_grid_mapping lz_map_to_grid(const lz_mapping *m);

/* How many packs or tiles cover a loop of the nest. */
int64_t lz_pieces_of(const lz_mapping *m, int loop, lz_packing packing, int across, int along);

#endif
