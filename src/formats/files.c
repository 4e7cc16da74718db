#include "formats/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "runtime/devices.h"

lz_status lz_fail_on_file(const char *path, const char *verb)
{
    return lz_fail(errno == ENOMEM ? LZ_ERR_MEMORY : LZ_ERR_IO, "%s: cannot %s: %m", path, verb);
}

void lz_watch_memory(void)
{
    errno = 0;
}

lz_status lz_unless_starved(const char *path, lz_status status)
{
    return errno == ENOMEM ? lz_fail(LZ_ERR_MEMORY, "%s: out of memory", path) : status;
}

lz_status lz_file_open(const char *path, FILE **file, int64_t *size)
{
    struct stat about;
    if (stat(path, &about) != 0)
        return lz_fail_on_file(path, "open");
    if (S_ISDIR(about.st_mode))
        return lz_fail(LZ_ERR_IO, "%s: cannot open: it is a folder", path);
    *file = fopen(path, "rbe");
    if (!*file)
        return lz_fail_on_file(path, "open");
    *size = fstat(fileno(*file), &about) == 0 && S_ISREG(about.st_mode) ? about.st_size : -1;
    return LZ_OK;
}

static lz_status read_to_end(FILE *file, size_t capacity, char **bytes, size_t *size)
{
    for (;; capacity *= 2) {
        char *larger = lz_heap_resize(*bytes, capacity);
        if (!larger)
            return LZ_ERR_MEMORY;
        *bytes = larger;
        *size += fread(larger + *size, 1, capacity - *size, file);
        if (*size < capacity)
            return LZ_OK;
    }
}

lz_status lz_file_read(const char *path, char **bytes, size_t *size)
{
    FILE *file = NULL;
    int64_t expected = 0;
    *bytes = NULL;
    *size = 0;
    LZ_PASS(lz_file_open(path, &file, &expected));
    lz_status status = read_to_end(file, (size_t)(expected + 4096), bytes, size);
    if (status == LZ_OK && ferror(file))
        status = lz_fail_on_file(path, "read");
    fclose(file);
    if (status != LZ_OK) {
        lz_heap_free(*bytes);
        *bytes = NULL;
    }
    return status;
}

static void unmap(void *context)
{
    lz_block *block = context;
    munmap(block->data, block->bytes);
}

static lz_status map_into(lz_block *block, const char *path, FILE *file, int64_t size)
{
    if (size < 0)
        return lz_fail(LZ_ERR_IO, "%s: cannot map: it is not a regular file", path);
    if (size == 0)
        return LZ_OK;
    void *data =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fileno(file), 0);
    if (data == MAP_FAILED)
        return lz_fail_on_file(path, "map");
    block->data = data;
    block->bytes = size;
    block->release = unmap;
    block->context = block;
    return LZ_OK;
}

lz_status lz_file_map(const char *path, lz_block **block)
{
    FILE *file = NULL;
    int64_t size = 0;
    *block = NULL;
    LZ_PASS(lz_file_open(path, &file, &size));
    lz_block *made = lz_block_adopt(LZ_MAPPED, NULL, 0, NULL, NULL);
    lz_status status = made ? map_into(made, path, file, size) : LZ_ERR_MEMORY;
    fclose(file);
    if (status == LZ_OK)
        *block = made;
    else
        lz_block_drop(made);
    return status;
}

static lz_status write_and_close(const char *path, FILE *file, bool sync, lz_file_writer *writer,
                                 const void *context)
{
    lz_status status = writer(file, context);
    if (status == LZ_OK && (ferror(file) || fflush(file) || (sync && fsync(fileno(file)))))
        status = lz_fail_on_file(path, "write");
    if (fclose(file) != 0 && status == LZ_OK)
        status = lz_fail_on_file(path, "write");
    return status;
}

typedef struct {
    char text[PATH_MAX + 48];
} path_buffer;

static path_buffer beside(const char *path, const char *name)
{
    path_buffer out;
    const char *slash = strrchr(path, '/');
    snprintf(out.text, sizeof out.text, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
    return out;
}

/* Where symbolic links lead. Unlike realpath, it does not need a file to be there yet. */
static const char *follow_links(const char *path, path_buffer *resolved)
{
    enum { MOST_LINKS = 40 };
    char link[PATH_MAX];
    ssize_t length;
    for (int i = 0; i < MOST_LINKS && (length = readlink(path, link, sizeof link - 1)) > 0; i++) {
        link[length] = '\0';
        *resolved = beside(*link == '/' ? "" : path, link);
        path = resolved->text;
    }
    return path;
}

/* Not mkstemp, whose files ignore the umask. */
static FILE *create_beside(const char *path, path_buffer *created)
{
    static atomic_uint serial;
    FILE *file;
    do {
        char name[48];
        snprintf(name, sizeof name, ".lazuli-%d-%u.tmp", (int)getpid(), serial++);
        *created = beside(path, name);
        file = fopen(created->text, "wbxe");
    } while (!file && errno == EEXIST);
    return file;
}

/* Makes a rename last through a power cut, where the file system can. */
static void sync_folder_of(const char *path)
{
    int folder = open(beside(path, ".").text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

lz_status lz_file_replace(const char *path, lz_file_writer *writer, const void *context)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        FILE *stream = fopen(path, "wbe");
        return stream ? write_and_close(path, stream, false, writer, context)
                      : lz_fail_on_file(path, "write");
    }
    if (exists ? access(path, W_OK) != 0 : errno != ENOENT) /* a rename would not ask */
        return lz_fail_on_file(path, "write");

    path_buffer resolved, temporary; /* a symbolic link stays, and its target is replaced */
    const char *target = follow_links(path, &resolved);
    FILE *file = create_beside(target, &temporary);
    if (!file)
        return lz_fail_on_file(path, "create");
    if (exists)
        fchmod(fileno(file), old.st_mode & ACCESSPERMS);
    lz_status status = write_and_close(path, file, true, writer, context);
    if (status == LZ_OK && rename(temporary.text, target) != 0)
        status = lz_fail_on_file(path, "replace");
    if (status == LZ_OK)
        sync_folder_of(target);
    else
        unlink(temporary.text);
    return status;
}

lz_status lz_file_put_elements(FILE *file, const lz_array *array)
{
    lz_array *dense = NULL;
    if (!lz_is_host(lz_array_device(array)))
        LZ_PASS(lz_array_to_device(array, LZ_HOST, &dense));
    else if (!lz_array_is_contiguous(array))
        LZ_PASS(lz_array_clone(array, &dense));
    fwrite(lz_array_data(dense ? dense : array), 1, lz_array_bytes(array), file);
    lz_array_drop(dense);
    return LZ_OK;
}

void lz_normalise_booleans(lz_array *array)
{
    unsigned char *bytes = lz_array_data(array);
    int64_t count = array->dtype == LZ_BOOL ? lz_array_elements(array) : 0;
    for (int64_t i = 0; i < count; i++)
        if (bytes[i] > 1) /* a needless write would copy a mapped page */
            bytes[i] = 1;
}
