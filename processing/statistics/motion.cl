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
        const int8 inside = x > 0 & x < (int)columns - 1;
        float8 dx = ZERO, dy = ZERO, xx = ZERO, yy = ZERO, dd = ZERO, n = ZERO;
        for (int y = MAX(j * ROWS, 2); y < MIN(j * ROWS + ROWS, HEIGHT(bins) - 2); y++) {
            const int at = y * width + 8 * i;
            // A bin that has not changed at all is most likely saturated, and tells nothing.
            const float8 use = inside & LOAD(now + at) != LOAD(before + at) ? ONE : ZERO;
            const float8 d = use * (a * LOAD(now + at) - b * LOAD(before + at));
            const float8 gx = use * (BOTH(at + 1) - BOTH(at - 1));
            const float8 gy = use * (BOTH(at + width) - BOTH(at - width));
            dx += d * gx, dy += d * gy, xx += gx * gx, yy += gy * gy, dd += d * d, n += use;
        }
        const float count = sum8(n) + 1e-3f, variance = sum8(dd) / count + least;
        float16 record = 0.0f;
        record.s01 = (float2)(sum8(dx), sum8(dy)) / (4.0f * variance);
        record.s23 = (float2)(sum8(xx), sum8(yy)) / (16.0f * variance);
        record.s456 = (float3)(count * log(variance), count, sum8(dd) / variance);
        record.s7 = i + j ? 0.0f : level;
        record.s8 = count * log((sum8(xx) + sum8(yy)) / count + least);
        vstore16(record, j * grid.x + i, records);
    }
#undef BOTH
}
