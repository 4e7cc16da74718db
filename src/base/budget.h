/* What counts against lz_set_memory_limit: host buffers, arenas and code pages, which are all that
   a program can make large. */
#ifndef LZ_BASE_BUDGET_H
#define LZ_BASE_BUDGET_H

#include "lazuli/core.h"

/* Call it before asking the system. It fails with LZ_ERR_MEMORY, and then has charged nothing. */
lz_status lz_budget_charge(int64_t bytes);
void lz_budget_refund(int64_t bytes);

/* Names what frees the charged memory that is kept only for reuse. It may take LZ_LOCK_BUFFERS. */
void lz_budget_reclaim_with(void (*reclaim)(void));

#endif
