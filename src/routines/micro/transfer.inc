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

INLINE void transfer_square(const lz_transfer *t, int64_t row, int64_t column, bool rows_run,
                            bool columns_run)
{
    int height = (int)lz_least(t->rows - row, LANES);
    int width = (int)lz_least(t->columns - column, LANES);
    const int64_t *rows = t->from_rows + row, *columns = t->from_columns + column;
    const int64_t *to_rows = t->to_rows + row;
    char *to = t->to + in_panels(column, t->to_panel_stride);

    if (columns_run) {
        const char *from = t->from + columns[0];
        for (int i = 0; i < height; i++)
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

KERNEL void transfer(const lz_transfer *description)
{
    const lz_transfer t = *description; /* a copy, which no store can alias */
    bool rows_run[LZ_MAX_OFFSETS / LANES] = {0}, columns_run[LZ_MAX_OFFSETS / LANES] = {0};
    find_runs(columns_run, t.from_columns, t.columns);
    if (!columns_run[0])
        find_runs(rows_run, t.from_rows, t.rows);

    /* Follow the source, which is the likelier to be far from the cache. */
    if (rows_run[0]) {
        for (int64_t j = 0; j < t.columns; j += LANES)
            for (int64_t i = 0; i < t.rows; i += LANES)
                transfer_square(&t, i, j, rows_run[i / LANES], columns_run[j / LANES]);
    } else {
        for (int64_t i = 0; i < t.rows; i += LANES)
            for (int64_t j = 0; j < t.columns; j += LANES)
                transfer_square(&t, i, j, rows_run[i / LANES], columns_run[j / LANES]);
    }
}
