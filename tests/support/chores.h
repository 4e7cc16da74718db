/* Whole uses of the library, for tests to repeat under stress. A chore frees all that it makes,
   stops at its first failure, and otherwise mixes every bit of its results into a digest. Any
   thread may do one, so they assert nothing. */
#ifndef LZ_TESTS_CHORES_H
#define LZ_TESTS_CHORES_H

#include "lazuli/lazuli.h"
#include "support/test.h"

typedef struct chore {
    const char *name;
    lz_status (*run)(uint64_t *digest);
} chore;

enum { CHORES = 11 };
extern const chore chores[CHORES];

/* Whether it succeeds with that digest. */
bool chore_gives(const chore *c, uint64_t digest);
/* A cmocka setup: it fills usual_digests, and gives the chores a folder. */
int begin_chores(void **state);
int end_chores(void **state);
extern uint64_t usual_digests[CHORES];

/* In that folder, and this thread's own. It lasts until the thread's next call. */
const char *chore_path(void);
int files_in_chore_folder(void);

#define TOUR "tests/data/ir/tour.mlir"
lz_status call_tour(const lz_program *tour, const char *name, bool portable, uint64_t *digest);

/* A small network with AdamW. Begin with a zeroed one. */
enum { TRAINED_WEIGHTS = 3 };
typedef struct trainer {
    lz_tensor *weights[TRAINED_WEIGHTS];
    lz_optimizer *optimizer;
} trainer;

lz_status trainer_begin(trainer *t);
lz_status trainer_record_step(trainer *t);
lz_status trainer_digest(const trainer *t, uint64_t *digest);
void trainer_end(trainer *t);

/* Each format's way to replace a file with that many floats, and to digest what one holds. */
typedef struct file_format {
    lz_status (*save)(const char *path, int64_t count);
    lz_status (*load)(const char *path, uint64_t *digest);
} file_format;

enum { FILE_FORMATS = 3 };
extern const file_format file_formats[FILE_FORMATS];

#endif
