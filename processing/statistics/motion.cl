// How a tile's change since the last frame follows its gradients (Lucas and Kanade's sums).
// Each tile is divided by its own variance, so that one particle cannot pass for a moving image.
STAGE {
    const int width = WIDTH(bins);
    global const float *now = AT(bins, ITEM), *before = AT(bins, ITEM - 1);
    global float *records = AT(out, ITEM);
    const float level = AT(levels, ITEM)[0], level_before = AT(levels, ITEM - 1)[0];
    const bool lit = level > 0.0f && level_before > 0.0f;
    const float a = lit ? 1.0f / level : 0.0f, b = lit ? 1.0f / level_before : 0.0f;
    const float least = quantum * a * quantum * a / 48.0f + 1e-12f;
#define BOTH(at) (a * LOAD(now + (at)) + b * LOAD(before + (at)))
    EACH(i, j) {
        const int8 x = 8 * i + LANE;
        const float8 inside = x > 0 && x < (int)columns - 1 ? ONE : ZERO;
        const int top = MAX(j * ROWS, 2), bottom = MIN(j * ROWS + ROWS, HEIGHT(bins) - 2);
        float8 dx = ZERO, dy = ZERO, xx = ZERO, yy = ZERO, dd = ZERO;
        for (int y = top; y < bottom; y++) {
            const int at = y * width + 8 * i;
            const float8 d = a * LOAD(now + at) - b * LOAD(before + at);
            const float8 gx = BOTH(at + 1) - BOTH(at - 1), gy = BOTH(at + width) - BOTH(at - width);
            dx += d * gx, dy += d * gy, xx += gx * gx, yy += gy * gy, dd += d * d;
        }
        const float count = sum8(inside) * MAX(bottom - top, 0);
        const float squares = sum8(dd * inside), variance = squares / MAX(count, 1.0f) + least;
        float16 record = 0.0f;
        record.s01 = (float2)(sum8(dx * inside), sum8(dy * inside)) / (4.0f * variance);
        record.s23 = (float2)(sum8(xx * inside), sum8(yy * inside)) / (16.0f * variance);
        record.s456 = (float3)(count * log(variance), count, squares / variance);
        vstore16(record, j * grid.x + i, records);
    }
#undef BOTH
}
