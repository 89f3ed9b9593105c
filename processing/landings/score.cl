// Each bin's change in units of the local noise, at each scale.
#ifndef BETWEEN
#define BETWEEN
// Interpolates the tiles' records at a bin.
INLINE float4 between(global const float4 *tiles, int2 count, float2 extent, float2 bin) {
    const float2 last = convert_float2(count - 1);
    const float2 raw = (bin - 0.5f * (TILE - 1)) * last / MAX(extent - TILE, (float2)1.0f);
    const float2 place = CLAMP(raw, (float2)0.0f, last);
    const int2 low = convert_int2(place), high = MIN(low + 1, count - 1);
    const float2 f = place - convert_float2(low);
    const float4 a = tiles[low.y * count.x + low.x], b = tiles[low.y * count.x + high.x];
    const float4 c = tiles[high.y * count.x + low.x], d = tiles[high.y * count.x + high.x];
    const float4 upper = a + f.x * (b - a), lower = c + f.x * (d - c);
    return upper + f.y * (lower - upper);
}
#endif

STAGE {
    global const float *scale[3] = {AT(fine, ITEM), AT(medium, ITEM), AT(wide, ITEM)};
    global const float4 *tiles = (global const float4 *)AT(noise, ITEM);
    const int2 count = (int2)(HEIGHT(noise), noise_layout.z);
    const float2 extent = (float2)(columns, HEIGHT(out));
    global float *scores = AT(out, ITEM);
    EACH(i, y) {
        const int at = y * WIDTH(out) + 8 * i;
        const float4 left = between(tiles, count, extent, (float2)(8 * i, y));
        const float4 rise = between(tiles, count, extent, (float2)(8 * i + 7, y)) - left;
        const float8 along = convert_float8(LANE) / 7.0f, median = left.w + along * rise.w;
        const float8 sharpness[3] = {left.x + along * rise.x, left.y + along * rise.y,
                                     left.z + along * rise.z};
        UNROLL for (int s = 0; s < 3; s++) {
            const float8 z = (LOAD(scale[s] + at) - median) * sharpness[s];
            STORE(8 * i + LANE < (int)columns ? z : ZERO, scores + s * PLANE(out) + at);
        }
    }
}
