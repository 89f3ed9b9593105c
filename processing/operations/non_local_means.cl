// A work group makes a tile, for one offset after another. Neighbours share their patches' rows.
#if CPU
#define TILE_NUMBER get_global_id(1)
#define OVER(y, x, rows, columns) \
    for (int y = 0; y < (rows); y++) _Pragma("nounroll") for (int x = 0; x < (columns); x++)
#else
#define TILE_NUMBER get_group_id(0)
#define OVER(y, x, rows, columns) \
    for (int n = MEMBER, y, x; y = n / (columns), x = n % (columns), y < (rows); n += TEAM)
#endif

STAGE {
    enum { MARGIN = PATCH + SEARCH, SIDE = 2 * PATCH + 1 };
    local float pixels[DOWN + 2 * MARGIN][ACROSS + 2 * MARGIN], parts[DOWN + 2 * PATCH][ACROSS];
    local float totals[DOWN][ACROSS], weights[DOWN][ACROSS];
    const int width = WIDTH(out), height = HEIGHT(out), tiles = (width + ACROSS - 1) / ACROSS;
    const int top = (int)TILE_NUMBER / tiles * DOWN, left = (int)TILE_NUMBER % tiles * ACROSS;
    if (top >= height) return;
    global const TYPE(image) *source = AT(image, ITEM);
    const float h = *AT(strength, ITEM), scale = -1 / MAX(h * h * SIDE * SIDE, 1e-30f);

    OVER(y, x, DOWN + 2 * MARGIN, ACROSS + 2 * MARGIN) {
        const int row = edge_mirror(top + y - MARGIN, height);
        pixels[y][x] = source[row * width + edge_mirror(left + x - MARGIN, width)];
    }
    OVER(y, x, DOWN, ACROSS) totals[y][x] = weights[y][x] = 0;
    for (int offset = 0; offset < (2 * SEARCH + 1) * (2 * SEARCH + 1); offset++) {
        const int dy = offset / (2 * SEARCH + 1), dx = offset % (2 * SEARCH + 1);
        SYNC;
        OVER(y, x, DOWN + 2 * PATCH, ACROSS) {
            float sum = 0;
            UNROLL for (int k = 0; k < SIDE; k++) {
                const float gap = pixels[y + dy][x + dx + k] - pixels[y + SEARCH][x + SEARCH + k];
                sum += gap * gap;
            }
            parts[y][x] = sum;
        }
        SYNC;
        OVER(y, x, DOWN, ACROSS) {
            float distance = 0;
            UNROLL for (int k = 0; k < SIDE; k++) distance += parts[y + k][x];
            const float weight = py_exp_float(distance * scale);
            totals[y][x] += weight * pixels[y + dy + PATCH][x + dx + PATCH];
            weights[y][x] += weight;
        }
    }
    global float *result = AT(out, ITEM);
    OVER(y, x, DOWN, ACROSS)
        if (top + y < height && left + x < width)
            result[(top + y) * width + left + x] = totals[y][x] / weights[y][x];
}
#undef TILE_NUMBER
#undef OVER
