/* All that the library asks of MPI. The optional module in mpi/ exports one lz_transport, so that
   only that module is tied to an implementation's headers and libraries. */
#ifndef LZ_RUNTIME_TRANSPORT_H
#define LZ_RUNTIME_TRANSPORT_H

#include <stdbool.h>

/* The number changes whenever this file does. */
#define LZ_TRANSPORT_SYMBOL "lz_mpi_transport_1"

/* One thread at a time calls these. Each returns NULL, or a message that lasts until the next call.
   Nothing but joining and leaving waits for another rank. */
typedef struct lz_transport {
    /* If the program has started MPI itself, this sets *borrowed, and `closing` is called when the
       program begins to shut MPI down. */
    const char *(*join)(int *rank, int *size, bool *borrowed, void (*closing)(void));
    /* Shuts down an MPI that is not borrowed. */
    void (*leave)(void);

    /* These begin transfers: at most one gather, or one send and one receive for each rank. */
    const char *(*gather)(const void *own, void *all, int bytes_each);
    const char *(*send)(int rank, const void *data, int bytes);
    const char *(*receive)(int rank, void *data, int bytes);

    /* Makes progress, and tells whether all that was begun is done. */
    const char *(*poll)(bool *done);
    /* Withdraws the receives that are not done, whose buffers are about to be freed. */
    void (*cancel)(void);
} lz_transport;

#endif
