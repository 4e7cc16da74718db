/* NCCL: groups of sends and receives. Each message is a file in the folder STAND_IN_MAILBOX. */
#ifdef LZ_HAS_NCCL
#include <nccl.h>
#include <unistd.h>

#include "stand_in.h"

enum { MOST_RANKS = 8 };

typedef struct message {
    void *data;
    size_t bytes;
    bool is_sent;
    char path[NCCL_UNIQUE_ID_BYTES + 48];
} message;

typedef struct group {
    int n;
    message messages[2 * MOST_RANKS];
    CUstream stream;
} group;

struct ncclComm {
    ncclUniqueId folder;
    int rank, size;
    int sent[MOST_RANKS], received[MOST_RANKS];
};

static group open_group;
static bool is_in_group;

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclInvalidUsage ? "invalid usage" : "internal error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    const char *folder = getenv("STAND_IN_MAILBOX");
    REQUIRE(folder && strlen(folder) < sizeof id->internal);
    snprintf(id->internal, sizeof id->internal, "%s", folder);
    return ncclSuccess;
}

static bool is_on_first_gpu(void)
{
    CUcontext current, first;
    REQUIRE(!cuCtxPopCurrent(&current) && !cuCtxPushCurrent(current));
    REQUIRE(!cuDevicePrimaryCtxRetain(&first, 0));
    return current == first;
}

/* Two ranks may not share a GPU. */
ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank)
{
    static struct ncclComm only;
    require_context();
    REQUIRE(!only.size && rank >= 0 && rank < nranks && nranks <= MOST_RANKS);
    only = (struct ncclComm){commId, rank, .size = nranks};
    *comm = &only;
    message claim;
    snprintf(claim.path, sizeof claim.path, "%s/gpu%d", commId.internal, !is_on_first_gpu());
    FILE *file = fopen(claim.path, "wx");
    return file && fclose(file) == 0 ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    REQUIRE(comm->size);
    *asyncError = ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void)
{
    REQUIRE(!is_in_group);
    is_in_group = true;
    open_group.n = 0;
    return ncclSuccess;
}

/* Outside a group, two ranks that both send first would wait for each other. */
static ncclResult_t add(message m, ncclDataType_t type, int peer, ncclComm_t comm, CUstream stream)
{
    require_context();
    require_on_device(m.data, m.bytes);
    REQUIRE(is_in_group && type == ncclUint8 && peer >= 0 && peer < comm->size);
    REQUIRE(open_group.n < 2 * MOST_RANKS && !is_recording(stream));
    snprintf(m.path, sizeof m.path, "%s/%d-%d-%d", comm->folder.internal,
             m.is_sent ? comm->rank : peer, m.is_sent ? peer : comm->rank,
             (m.is_sent ? comm->sent : comm->received)[peer]++);
    open_group.messages[open_group.n++] = m;
    open_group.stream = stream;
    return ncclSuccess;
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return add((message){(void *)sendbuff, count, .is_sent = true}, datatype, peer, comm, stream);
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    return add((message){recvbuff, count, .is_sent = false}, datatype, peer, comm, stream);
}

static void post(const message *m)
{
    char unfinished[sizeof m->path + 1];
    snprintf(unfinished, sizeof unfinished, "%s~", m->path);
    FILE *file = fopen(unfinished, "w");
    REQUIRE(file && fwrite(m->data, m->bytes, 1, file) == 1 && fclose(file) == 0);
    REQUIRE(rename(unfinished, m->path) == 0);
}

static void collect(const message *m)
{
    FILE *file;
    while (!(file = fopen(m->path, "r")))
        usleep(1000);
    REQUIRE(fread(m->data, m->bytes, 1, file) == 1 && fgetc(file) == EOF);
    REQUIRE(fclose(file) == 0 && remove(m->path) == 0);
}

static void run_group(const void *data)
{
    const group *g = data;
    for (int sending = 1; sending >= 0; sending--)
        for (const message *m = g->messages; m < g->messages + g->n; m++)
            if (m->is_sent == sending)
                (sending ? post : collect)(m);
}

ncclResult_t ncclGroupEnd(void)
{
    REQUIRE(is_in_group);
    is_in_group = false;
    if (open_group.n)
        enqueue(open_group.stream, run_group, &open_group, sizeof open_group);
    return ncclSuccess;
}
#endif
