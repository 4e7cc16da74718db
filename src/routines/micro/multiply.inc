/* Products of blocks. Part of kernels.inc. */

enum { MAX_TILE_VECTORS = 8, DOT_ROWS = 3, DOT_COLUMNS = 4 };

/* A tile of c that is height rows by width vectors, the last of which has last lanes. */
INLINE void multiply_tile(const lz_block *block, int64_t row, int64_t column, int height, int width,
                          int last, bool columnwise)
{
    const char *a[TILE_ROWS], *b = block->b + in_panels(column, block->b_panel_stride);
    vector sums[TILE_ROWS][MAX_TILE_VECTORS];
    UNROLLED (int i = 0; i < height; i++) {
        a[i] = block->a + block->a_rows[row + i] + (columnwise ? column * SIZE : 0);
        UNROLLED (int j = 0; j < width; j++)
            sums[i][j] = splat(0);
    }

#pragma GCC unroll 2
    for (int64_t p = 0; p < block->depth; p++) {
        const char *b_row = b + block->b_depth[p];
        UNROLLED (int i = 0; i < height; i++) {
            const char *from = a[i] + block->a_depth[p];
            UNROLLED (int j = 0; j < width; j++) {
                int lanes = j == width - 1 ? last : LANES;
                vector x = columnwise ? load(from + j * VECTOR, lanes) : splat(*(const real *)from);
                vector y = load(b_row + in_panels(j * LANES, block->b_panel_stride), lanes);
                sums[i][j] = multiply_add(x, y, sums[i][j]);
            }
        }
    }

    bool accumulate = block->accumulate;
    char *c = block->c + column * SIZE;
    const int64_t *c_rows = block->c_rows + row;
    UNROLLED (int i = 0; i < height; i++) {
        char *to = c + c_rows[i];
        UNROLLED (int j = 0; j < width; j++) {
            int lanes = j == width - 1 ? last : LANES;
            if (accumulate)
                sums[i][j] += load(to + j * VECTOR, lanes);
            store(to + j * VECTOR, sums[i][j], lanes);
        }
    }
}

INLINE void multiply_rows(const lz_block *block, int64_t row, int height, bool columnwise)
{
    /* It takes eight independent sums to hide the latency of an addition. */
    int width = height == 1 ? MAX_TILE_VECTORS : height <= 3 ? 4 : 2;
    int64_t column = 0;
    if (width > 2 && !columnwise)
        for (; column + width * LANES <= block->columns; column += width * LANES)
            multiply_tile(block, row, column, height, width, LANES, columnwise);
    for (; column + PANEL <= block->columns; column += PANEL)
        multiply_tile(block, row, column, height, 2, LANES, columnwise);

    int rest = (int)(block->columns - column);
    if (rest > LANES)
        multiply_tile(block, row, column, height, 2, rest & (LANES - 1), columnwise);
    else if (rest > 0)
        multiply_tile(block, row, column, height, 1, rest, columnwise);
}

INLINE void multiply_block(const lz_block *block, bool columnwise)
{
    for (int64_t row = 0, height; row < block->rows; row += height) {
        /* Two middling tiles are faster than a full one and a sliver. */
        int64_t rest = block->rows - row;
        height = rest == 7 || rest == 8 ? 4 : lz_least(rest, TILE_ROWS);
        switch (height) {
        case 1: multiply_rows(block, row, 1, columnwise); break;
        case 2: multiply_rows(block, row, 2, columnwise); break;
        case 3: multiply_rows(block, row, 3, columnwise); break;
        case 4: multiply_rows(block, row, 4, columnwise); break;
        case 5: multiply_rows(block, row, 5, columnwise); break;
        default: multiply_rows(block, row, 6, columnwise); break;
        }
    }
}

KERNEL void multiply(const lz_block *block)
{
    multiply_block(block, false);
}

KERNEL void multiply_columnwise(const lz_block *block)
{
    multiply_block(block, true);
}

INLINE void dot_step(vector sums[][DOT_COLUMNS], const char *const *a, const char *const *b,
                     int64_t p, int height, int lanes)
{
    UNROLLED (int j = 0; j < DOT_COLUMNS; j++) {
        vector y = load(b[j] + p * SIZE, lanes);
        UNROLLED (int i = 0; i < height; i++)
            sums[i][j] = multiply_add(load(a[i] + p * SIZE, lanes), y, sums[i][j]);
    }
}

/* A tile that reaches past the last column computes that one again, and stores it once. */
INLINE void dot_tile(const lz_block *block, int64_t row, int64_t column, int height)
{
    int64_t width = lz_least(block->columns - column, DOT_COLUMNS), p = 0;
    const char *a[DOT_ROWS], *b[DOT_COLUMNS];
    vector sums[DOT_ROWS][DOT_COLUMNS];
    UNROLLED (int j = 0; j < DOT_COLUMNS; j++) {
        b[j] = block->b + block->b_columns[column + lz_least(j, width - 1)];
        UNROLLED (int i = 0; i < height; i++)
            sums[i][j] = splat(0);
    }
    UNROLLED (int i = 0; i < height; i++)
        a[i] = block->a + block->a_rows[row + i];

    for (; p + LANES <= block->depth; p += LANES)
        dot_step(sums, a, b, p, height, LANES);
    if (p < block->depth)
        dot_step(sums, a, b, p, height, (int)(block->depth & (LANES - 1)));

    UNROLLED (int i = 0; i < height; i++) {
        real dots[DOT_COLUMNS], *c = (real *)(block->c + block->c_rows[row + i]) + column;
        sum_four(dots, sums[i]);
        UNROLLED (int j = 0; j < DOT_COLUMNS; j++)
            if (j < width)
                c[j] = block->accumulate ? c[j] + dots[j] : dots[j];
    }
}

KERNEL void multiply_dots(const lz_block *block)
{
    for (int64_t column = 0; column < block->columns; column += DOT_COLUMNS) {
        for (int64_t row = 0; row < block->rows; row += DOT_ROWS) {
            switch (block->rows - row) {
            case 1: dot_tile(block, row, column, 1); break;
            case 2: dot_tile(block, row, column, 2); break;
            default: dot_tile(block, row, column, 3); break;
            }
        }
    }
}
