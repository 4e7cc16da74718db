/* The library's transport, on any MPI of version 3 or later. */
#include "runtime/transport.h"

#include <mpi.h>
#include <stdlib.h>

static MPI_Comm ranks; /* a copy of the world, where the program's own messages cannot come */
static MPI_Request *requests;
static bool *receives; /* which of the requests are */
static int n_requests;
static void (*on_closing)(void);

static const char *message_for(int error)
{
    static char message[MPI_MAX_ERROR_STRING];
    if (error == MPI_SUCCESS)
        return NULL;
    int length;
    MPI_Error_string(error, message, &length);
    return message;
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF first, while all else still works. */
static int note_closing(__attribute__((unused)) MPI_Comm self, __attribute__((unused)) int key,
                        __attribute__((unused)) void *value, __attribute__((unused)) void *state)
{
    on_closing();
    return MPI_SUCCESS;
}

static int watch_for_closing(void (*closing)(void))
{
    int key;
    on_closing = closing;
    return MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_closing, &key, NULL)
               ?: MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static const char *join(int *rank, int *size, bool *borrowed, void (*closing)(void))
{
    int started, ended, threading;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (ended)
        return "the program has already called MPI_Finalize";
    *borrowed = started;
    int error = started ? watch_for_closing(closing)
                        : MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading);
    error = error
                ?: MPI_Comm_dup(MPI_COMM_WORLD, &ranks)
                ?: MPI_Comm_set_errhandler(ranks, MPI_ERRORS_RETURN)
                ?: MPI_Comm_rank(ranks, rank)
                ?: MPI_Comm_size(ranks, size);
    if (error)
        return message_for(error);
    requests = calloc(2 * (size_t)*size, sizeof(MPI_Request));
    receives = calloc(2 * (size_t)*size, sizeof *receives);
    return requests && receives ? NULL : "out of memory";
}

static void leave(void)
{
    int ended;
    MPI_Finalized(&ended);
    if (!ended)
        MPI_Finalize();
}

static MPI_Request *next_request(bool is_receive)
{
    receives[n_requests] = is_receive;
    requests[n_requests] = MPI_REQUEST_NULL;
    return &requests[n_requests++];
}

static const char *begin_gather(const void *own, void *all, int bytes_each)
{
    return message_for(MPI_Iallgather(own, bytes_each, MPI_BYTE, all, bytes_each, MPI_BYTE, ranks,
                                      next_request(false)));
}

static const char *begin_send(int rank, const void *data, int bytes)
{
    return message_for(MPI_Isend(data, bytes, MPI_BYTE, rank, 0, ranks, next_request(false)));
}

static const char *begin_receive(int rank, void *data, int bytes)
{
    return message_for(MPI_Irecv(data, bytes, MPI_BYTE, rank, 0, ranks, next_request(true)));
}

/* Testing any request makes progress on all, and they can be retired in any order. */
static const char *poll_requests(bool *done)
{
    int error = MPI_SUCCESS, finished = true;
    while (n_requests && finished && !error) {
        error = MPI_Test(&requests[n_requests - 1], &finished, MPI_STATUS_IGNORE);
        n_requests -= !error && finished;
    }
    *done = !n_requests;
    return message_for(error);
}

static void cancel(void)
{
    for (; n_requests; n_requests--)
        if (receives[n_requests - 1] && requests[n_requests - 1] != MPI_REQUEST_NULL)
            MPI_Cancel(&requests[n_requests - 1]);
}

__attribute__((visibility("default"))) const lz_transport transport __asm__(LZ_TRANSPORT_SYMBOL) = {
    join, leave, begin_gather, begin_send, begin_receive, poll_requests, cancel};
