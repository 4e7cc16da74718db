/* Copying a matrix into panels, a square of vectors at a time. Part of kernels.inc. */

/* For each group of LANES offsets, whether they name consecutive elements. */
INLINE void find_runs(bool *is_run, const int64_t *offsets, int64_t count)
{
    for (int64_t first = 0; first < count; first += LANES) {
        int64_t strays = 0;
        for (int64_t i = 1; i < lz_least(count - first, LANES); i++)
            strays |= offsets[first + i] - offsets[first] - i * SIZE;
        *is_run++ = !strays;
    }
}

INLINE void transfer_square(const lz_transfer *t, int64_t row, int64_t column, int height,
                            int width, bool rows_run, bool columns_run)
{
    const int64_t *rows = t->from_rows + row, *columns = t->from_columns + column;
    const int64_t *to_rows = t->to_rows + row;
    char *to = t->to + in_panels(column, t->to_panel_stride);

    if (columns_run) {
        const char *from = t->from + columns[0];
        UNROLLED (int i = 0; i < LANES; i++)
            if (i < height)
                store(to + to_rows[i], load(from + rows[i], width), width);
    } else if (rows_run && height == LANES) {
        const char *from[LANES];
        vector square[LANES];
        UNROLLED (int j = 0; j < LANES; j++)
            from[j] = t->from + rows[0] + columns[j < width ? j : 0];
        load_transposed(square, from);
        UNROLLED (int i = 0; i < LANES; i++)
            store(to + to_rows[i], square[i], width);
    } else {
        for (int i = 0; i < height; i++)
            for (int j = 0; j < width; j++)
                ((real *)(to + to_rows[i]))[j] = *(const real *)(t->from + rows[i] + columns[j]);
    }
}

INLINE void prefetch_square(const char *from, const int64_t *offsets)
{
    UNROLLED (int i = 0; i < LANES; i++)
        __builtin_prefetch(from + offsets[i], 0, 2);
}

/* Follows the source, which is the likelier to be far from the cache. Its runs are too short for
   the processor to see them coming, so each line of squares asks for the next. */
INLINE void transfer_squares(const lz_transfer *t, const bool *rows_run, const bool *columns_run,
                             bool by_rows)
{
    const int64_t *lines = by_rows ? t->from_rows : t->from_columns;
    const int64_t *along = by_rows ? t->from_columns : t->from_rows;
    int64_t count = by_rows ? t->rows : t->columns, length = by_rows ? t->columns : t->rows;
    for (int64_t line = 0; line < count; line += LANES) {
        for (int64_t at = 0; at < length; at += LANES) {
            if (at % LINE == 0 && line + 2 * LANES <= count)
                prefetch_square(t->from + along[at], lines + line + LANES);
            int64_t i = by_rows ? line : at, j = by_rows ? at : line;
            bool down = rows_run[i / LANES], across = columns_run[j / LANES];
            if (line + LANES <= count && at + LANES <= length)
                transfer_square(t, i, j, LANES, LANES, down, across);
            else
                transfer_square(t, i, j, (int)lz_least(t->rows - i, LANES),
                                (int)lz_least(t->columns - j, LANES), down, across);
        }
    }
}

KERNEL void transfer(const lz_transfer *description)
{
    const lz_transfer t = *description; /* a copy, which no store can alias */
    bool rows_run[LZ_MAX_OFFSETS / LANES] = {0}, columns_run[LZ_MAX_OFFSETS / LANES] = {0};
    find_runs(columns_run, t.from_columns, t.columns);
    if (!columns_run[0])
        find_runs(rows_run, t.from_rows, t.rows);
    if (rows_run[0])
        transfer_squares(&t, rows_run, columns_run, false);
    else
        transfer_squares(&t, rows_run, columns_run, true);
}
