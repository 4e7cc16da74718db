/* A safetensors file is the length of a header as 8 bytes, the header, and the data. The header is
   JSON that gives each array's type, shape and range of the data. The ranges must cover the data
   exactly, so that no two arrays share memory and nothing hides between them. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/integers.h"
#include "base/memory.h"
#include "formats/bundle.h"
#include "formats/files.h"

#define METADATA "__metadata__"
enum { LENGTH_BYTES = 8, LONGEST_HEADER = 100000000, WIDEST_ELEMENT = 8 };

static const char *const type_names[LZ_DTYPE_COUNT] = {
    [LZ_BOOL] = "BOOL",         [LZ_I8] = "I8",
    [LZ_I16] = "I16",           [LZ_I32] = "I32",
    [LZ_I64] = "I64",           [LZ_U8] = "U8",
    [LZ_U16] = "U16",           [LZ_U32] = "U32",
    [LZ_U64] = "U64",           [LZ_F16] = "F16",
    [LZ_BF16] = "BF16",         [LZ_F32] = "F32",
    [LZ_F64] = "F64",           [LZ_C64] = "C64",
    [LZ_F8E4M3FN] = "F8_E4M3",  [LZ_F8E4M3FNUZ] = "F8_E4M3FNUZ",
    [LZ_F8E5M2] = "F8_E5M2",    [LZ_F8E5M2FNUZ] = "F8_E5M2FNUZ",
    [LZ_F8E8M0FNU] = "F8_E8M0",
};

/* Reading */

typedef struct {
    const char *name;
    json_int_t begin, end;
} range;

typedef struct {
    const char *path;
    lz_bundle *bundle;
    lz_block *mapping;
    json_t *header;
    char *data;
    int64_t data_bytes;
    range *ranges;
    size_t n_ranges;
} reader;

static lz_status read_header(reader *r)
{
    uint64_t length;
    int64_t rest = r->mapping->bytes - LENGTH_BYTES;
    if (rest < 1 || r->mapping->data[LENGTH_BYTES] != '{')
        return lz_fail(LZ_ERR_FORMAT, "%s: not a safetensors file: no header begins at byte 8",
                       r->path);
    memcpy(&length, r->mapping->data, LENGTH_BYTES);
    if (length > (uint64_t)rest)
        return lz_fail(LZ_ERR_FORMAT,
                       "%s: it is cut short, with %" PRId64 " of the %" PRIu64
                       " bytes of its header",
                       r->path, rest, length);
    if (length > LONGEST_HEADER)
        return lz_fail(LZ_ERR_LIMIT, "%s: its header of %" PRIu64 " bytes is past the limit of %d",
                       r->path, length, LONGEST_HEADER);
    json_error_t error;
    lz_watch_memory();
    r->header = json_loadb(r->mapping->data + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &error);
    LZ_PASS(lz_unless_starved(r->path, LZ_OK));
    if (!r->header)
        return lz_fail(LZ_ERR_FORMAT, "%s: at byte %d of the header: %s", r->path, error.position,
                       error.text);
    r->data = r->mapping->data + LENGTH_BYTES + length;
    r->data_bytes = rest - (int64_t)length;
    return LZ_OK;
}

static lz_status read_metadata(const reader *r, json_t *metadata)
{
    if (!json_is_object(metadata) && !json_is_null(metadata))
        return lz_fail(LZ_ERR_FORMAT, "%s: " METADATA " is not an object", r->path);
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        if (!json_is_string(value))
            return lz_fail(LZ_ERR_FORMAT, "%s: the metadata '%s' is not a string", r->path, key);
        LZ_PASS(lz_bundle_set_metadata(r->bundle, key, json_string_value(value)));
    }
    return LZ_OK;
}

static lz_status read_layout(const char *who, const char *type, json_t *sizes, lz_array *layout)
{
    int dtype = 0;
    while (!type_names[dtype] || strcmp(type_names[dtype], type) != 0)
        if (++dtype == LZ_DTYPE_COUNT)
            return lz_fail(LZ_ERR_UNSUPPORTED, "%s: cannot read elements of type '%s'", who, type);
    int64_t shape[LZ_MAX_RANK];
    int rank = (int)json_array_size(sizes);
    bool valid = json_is_array(sizes);
    for (int i = 0; i < rank && i < LZ_MAX_RANK; i++) {
        shape[i] = json_integer_value(json_array_get(sizes, i));
        valid &= json_is_integer(json_array_get(sizes, i)) && shape[i] >= 0;
    }
    if (!valid)
        return lz_fail(LZ_ERR_FORMAT, "%s: the shape is not a list of sizes", who);
    return lz_layout_set(who, layout, dtype, rank, shape, NULL);
}

static void drop_mapping(void *mapping)
{
    lz_block_drop(mapping);
}

/* Each array has a storage of its own, so that resizing one cannot reach into the next. */
static lz_block *block_at(lz_block *mapping, char *data, int64_t bytes, lz_dtype dtype)
{
    bool aligned = lz_is_aligned(data, dtype);
    lz_block *block = aligned ? lz_block_adopt(LZ_MAPPED, data, bytes, drop_mapping, mapping)
                              : lz_block_new((lz_device){0}, bytes);
    if (block && aligned)
        lz_block_keep(mapping);
    else if (block)
        memcpy(block->data, data, bytes);
    return block;
}

static lz_status add_array(const reader *r, range at, const lz_array *layout)
{
    lz_block *block = block_at(r->mapping, r->data + at.begin, at.end - at.begin, layout->dtype);
    if (!block)
        return LZ_ERR_MEMORY;
    lz_array *array;
    lz_status status = lz_array_of_block(block, layout->dtype, layout->rank, layout->shape, &array);
    if (status == LZ_OK)
        status = lz_bundle_add(r->bundle, at.name, array);
    lz_array_drop(array);
    lz_block_drop(block);
    return status;
}

static lz_status read_entry(reader *r, const char *name, json_t *entry)
{
    char who[1024];
    snprintf(who, sizeof who, "%s: array '%s'", r->path, name);
    const char *type;
    json_t *sizes;
    range at = {.name = name};
    json_error_t error;
    lz_watch_memory();
    if (json_unpack_ex(entry, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &sizes,
                       "data_offsets", &at.begin, &at.end) != 0)
        return lz_fail(LZ_ERR_FORMAT, "%s needs a dtype, a shape and two data_offsets: %s", who,
                       error.text);
    lz_array layout;
    LZ_PASS(read_layout(who, type, sizes, &layout));
    if (at.begin < 0 || at.end < at.begin || at.end - at.begin != lz_array_bytes(&layout))
        return lz_fail(LZ_ERR_FORMAT,
                       "%s: %s takes %" PRId64 " bytes, but its offsets are %lld and %lld", who,
                       lz_array_describe(&layout).text, lz_array_bytes(&layout), at.begin, at.end);
    if (at.end > r->data_bytes)
        return lz_fail(LZ_ERR_FORMAT,
                       "%s ends at byte %lld of the data, which is cut short at %" PRId64, who,
                       at.end, r->data_bytes);
    r->ranges[r->n_ranges++] = at;
    return add_array(r, at, &layout);
}

static int by_position(const void *left, const void *right)
{
    const range *a = left, *b = right;
    json_int_t difference = a->begin != b->begin ? a->begin - b->begin : a->end - b->end;
    return (difference > 0) - (difference < 0);
}

static lz_status check_coverage(reader *r)
{
    qsort(r->ranges, r->n_ranges, sizeof *r->ranges, by_position);
    int64_t covered = 0;
    for (size_t i = 0; i < r->n_ranges && r->ranges[i].begin <= covered; i++) {
        if (r->ranges[i].begin < covered)
            return lz_fail(LZ_ERR_FORMAT, "%s: arrays '%s' and '%s' overlap", r->path,
                           r->ranges[i - 1].name, r->ranges[i].name);
        covered = r->ranges[i].end;
    }
    if (covered < r->data_bytes)
        return lz_fail(LZ_ERR_FORMAT, "%s: byte %" PRId64 " of the data belongs to no array",
                       r->path, covered);
    return LZ_OK;
}

static lz_status read_contents(reader *r)
{
    LZ_PASS(lz_file_map(r->path, &r->mapping));
    LZ_PASS(read_header(r));
    r->ranges = lz_heap_alloc(json_object_size(r->header) * sizeof *r->ranges);
    if (!r->ranges)
        return LZ_ERR_MEMORY;
    const char *name;
    json_t *entry;
    json_object_foreach (r->header, name, entry)
        LZ_PASS(strcmp(name, METADATA) == 0 ? read_metadata(r, entry) : read_entry(r, name, entry));
    LZ_PASS(check_coverage(r));
    for (int64_t i = 0; i < lz_bundle_count(r->bundle); i++)
        lz_normalise_booleans(lz_bundle_array(r->bundle, i));
    return LZ_OK;
}

static lz_status read_bundle(const char *path, lz_bundle *bundle)
{
    reader r = {.path = path, .bundle = bundle};
    lz_status status = read_contents(&r);
    lz_heap_free(r.ranges);
    json_decref(r.header);
    lz_block_drop(r.mapping);
    return status;
}

lz_status lz_safetensors_read(const char *path, lz_bundle **bundle)
{
    return lz_bundle_read(__func__, path, read_bundle, bundle);
}

/* Writing. The data holds the widest types first, which leaves every array aligned. */

typedef struct {
    const char *path;
    const lz_bundle *bundle;
    json_t *header;
} writer;

static int element_width(const lz_array *array)
{
    return lz_dtypes[array->dtype].bytes;
}

/* Takes over the value. */
static lz_status set_member(const writer *w, json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return LZ_OK;
    return lz_unless_starved(
        w->path, lz_fail(LZ_ERR_ARGUMENT, "%s: cannot describe '%s': not UTF-8", w->path, key));
}

static lz_status describe_metadata(const writer *w)
{
    const char *key;
    for (int64_t i = 0; (key = lz_bundle_metadata_key(w->bundle, i)); i++) {
        if (i == 0)
            LZ_PASS(set_member(w, w->header, METADATA, json_object()));
        LZ_PASS(set_member(w, json_object_get(w->header, METADATA), key,
                           json_string(lz_bundle_metadata(w->bundle, key))));
    }
    return LZ_OK;
}

static lz_status describe_array(const writer *w, const char *name, const lz_array *array,
                                json_int_t begin)
{
    if (strcmp(name, METADATA) == 0)
        return lz_fail(LZ_ERR_ARGUMENT, "%s: an array cannot be named " METADATA, w->path);
    json_t *sizes = json_array();
    for (int i = 0; sizes && i < array->rank; i++)
        if (json_array_append_new(sizes, json_integer(array->shape[i])) != 0) {
            json_decref(sizes);
            sizes = NULL;
        }
    return set_member(w, w->header, name,
                      json_pack("{s:s, s:o, s:[II]}", "dtype", type_names[array->dtype], "shape",
                                sizes, "data_offsets", begin, begin + lz_array_bytes(array)));
}

static lz_status describe_arrays(const writer *w)
{
    json_int_t next[WIDEST_ELEMENT + 1] = {0}; /* where the next array of each width begins */
    const lz_array *array;
    for (int64_t i = 0; (array = lz_bundle_array(w->bundle, i)); i++) {
        if (!type_names[array->dtype])
            return lz_fail(LZ_ERR_UNSUPPORTED, "%s: array '%s': cannot write %s as safetensors",
                           w->path, lz_bundle_name(w->bundle, i), lz_dtype_name(array->dtype));
        for (int width = 0; width < element_width(array); width++)
            if (__builtin_add_overflow(next[width], lz_array_bytes(array), &next[width]))
                return lz_fail(LZ_ERR_LIMIT, "%s: the data is past 2^63 bytes", w->path);
    }
    for (int64_t i = 0; (array = lz_bundle_array(w->bundle, i)); i++) {
        LZ_PASS(describe_array(w, lz_bundle_name(w->bundle, i), array, next[element_width(array)]));
        next[element_width(array)] += lz_array_bytes(array);
    }
    return LZ_OK;
}

static lz_status put_contents(FILE *file, const void *context)
{
    const writer *w = context;
    int64_t size = (int64_t)json_dumpb(w->header, NULL, 0, JSON_COMPACT);
    int64_t length = lz_round_up(size, WIDEST_ELEMENT);
    if (length > LONGEST_HEADER)
        return lz_fail(LZ_ERR_LIMIT, "%s: its header of %" PRId64 " bytes is past the limit of %d",
                       w->path, length, LONGEST_HEADER);
    fwrite(&length, LENGTH_BYTES, 1, file);
    if (size == 0 || json_dumpf(w->header, file, JSON_COMPACT) != 0)
        return lz_fail_on_file(w->path, "write");
    fprintf(file, "%*s", (int)(length - size), "");
    const lz_array *array;
    for (int width = WIDEST_ELEMENT; width > 0; width /= 2)
        for (int64_t i = 0; (array = lz_bundle_array(w->bundle, i)); i++)
            if (element_width(array) == width)
                LZ_PASS(lz_file_put_elements(file, array));
    return LZ_OK;
}

lz_status lz_safetensors_write(const char *path, const lz_bundle *bundle)
{
    LZ_PASS(lz_check_given(__func__, "the path", path));
    LZ_PASS(lz_check_given(__func__, "the bundle", bundle));
    lz_watch_memory();
    writer w = {path, bundle, json_object()};
    lz_status status = w.header ? describe_metadata(&w) : lz_fail(LZ_ERR_MEMORY, "out of memory");
    if (status == LZ_OK)
        status = describe_arrays(&w);
    if (status == LZ_OK)
        status = lz_file_replace(path, put_contents, &w);
    json_decref(w.header);
    return status;
}
