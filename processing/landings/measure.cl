// Examines a peak in the frames themselves: when it came, whether it stayed, and where and how
// strong it is. The record is HEAD floats as tracker.py names them, the trace, and the patch.
#define SIDE 32  // The square of pixels that is looked at.
#define VECTORS (SIDE * SIDE / 8)
#define SPAN (2 * WINDOW * BLOCK)
#define MEAN(from, to) ((sums[to] - sums[from]) / MAX((to) - (from), 1))

// exp(-u²/2) to within 0.1 % of its peak, at a fraction of the cost.
INLINE float8 bell(float8 u) {
    const float8 x = MIN(u * u * (1.0f / 32.0f), 2.0f * ONE);
    float8 y = 1.0f / (1.0f + x * (1.0f + x * (0.5f + x * (1.0f / 6.0f))));
    UNROLL for (int k = 0; k < 4; k++) y *= y;
    return y;
}

// The frame that best splits the trace in two levels, from `low` to `high`.
INLINE int best_split(local const float *sums, int count, int low, int high, float way) {
    int split = low;
    float best = -INFINITY;
    for (int t = low; t <= high; t++) {
        const float fit = way * (MEAN(t, count) - MEAN(0, t)) * ROOT((float)t * (count - t));
        if (fit > best) best = fit, split = t;
    }
    return split;
}

// Whether the trace is one step. A passer-by, a slow swell and a flicker all fall short of it in
// some third of the time before or after, by more than noise explains.
INLINE bool is_step(local const float *sums, int count, int split, float way, float noise) {
    const float low = MEAN(0, split), high = MEAN(split, count), step = way * (high - low);
    const int early = MAX(split / 3, 1), late = MAX((count - split) / 3, 1);
    bool holds = step > 0.0f;
    for (int third = 0; third < 3; third++) {
        const int from = MAX(split - (third + 1) * early, 0), to = MIN(split + (third + 1) * late, count);
        const float above = way * (MEAN(from, from + early) - low);
        const float below = way * (high - MEAN(to - late, to));
        holds &= above < 0.55f * step || above < 2.5f * noise / ROOT((float)early);
        holds &= below < 0.55f * step || below < 2.5f * noise / ROOT((float)late);
    }
    const float missing = step - way * (MEAN(split, split + late) - MEAN(split - early, split));
    return holds && (missing < 0.45f * step || missing < 2.5f * noise * ROOT(1.0f / early + 1.0f / late));
}

STAGE {
    local float gains[SPAN], trace[SPAN], sums[SPAN + 1];
    local float8 weights[VECTORS], changes[VECTORS];
    local float16 scratch[TEAM];
    const int4 entry = ENTRY;
    const int final = entry.z % 2, width = WIDTH(frames);
    const float score = as_float(entry.w), way = score > 0.0f ? 1.0f : -1.0f;
    const float sigmas[] = {SIGMAS}, guess = sigmas[entry.z / 2];
    const long item = ITEM - final;
    const int before = BLOCK * AT(windows, item)[0], count = before + BLOCK * AT(windows, item)[1];
    const long start = (item - WINDOW + 1) * BLOCK - before;
    const int2 corner = CLAMP(2 * entry.xy - SIDE / 2, (int2)0, (frames_layout.xy & ~1) - SIDE);
    const float2 seen = convert_float2(2 * entry.xy - corner) + 0.5f;
    const int origin = corner.y * width + corner.x;
    global const float *usable = AT(change, item) + 2 * PLANE(change);
#define COLUMNS(v) convert_float8((v) % 4 * 8 + LANE)
#define OFFSET(v) (origin + (v) / 4 * width + (v) % 4 * 8)
#define SEEN(v) \
    (vload4(0, usable + (corner.y + (v) / 4) / 2 * WIDTH(change) + corner.x / 2 + (v) % 4 * 4).s00112233 > 0.0f)

    // The trace: each frame under a filter of the size at which the peak was found.
    SHARE(v, VECTORS)
        weights[v] = SEEN(v) ? bell((COLUMNS(v) - seen.x) / guess) * bell((v / 4 - seen.y) / guess * ONE) : ZERO;
    SYNC;
    const int reach = 2.5f * guess + 1.0f;
    const int top = MAX((int)seen.y - reach + 1, 0), bottom = MIN((int)seen.y + reach + 1, SIDE);
    SHARE(t, count) {
        global const TYPE(frames) *frame = AT(frames, start + t);
        float8 sum = ZERO;
        for (int v = 4 * top; v < 4 * bottom; v++) sum += weights[v] * PIXELS(frame + OFFSET(v));
        gains[t] = 1.0f / AT(levels, start + t)[0];
        trace[t] = sum8(sum) * gains[t];
    }
    SYNC;
    if (MEMBER == 0) {
        sums[0] = 0.0f;
        for (int t = 0; t < count; t++) sums[t + 1] = sums[t] + (trace[t] - trace[0]);
    }
    SYNC;
    float noise = 0.0f;
    for (int t = 1; t < count; t++) noise += fabs(trace[t] - trace[t - 1]) * (0.886f / (count - 1));
    const int low = MAX(before - 2 * BLOCK, 1);
    const int split = best_split(sums, count, low, final ? MIN(before + 2 * BLOCK, count - 1) : count - 1, way);
    // A particle may take three frames to settle. The first that clearly shows it is its frame.
    const float base = MEAN(0, split), step = way * (MEAN(split, count) - base);
    int onset = split;
    while (onset > MAX(split - 2, 1) && way * (trace[onset - 1] - trace[0] - base) > MAX(3.0f * noise, 0.1f * step))
        onset--;
    const int settled = MIN(split + 1, count - 1);

    // The patch: each pixel after over before, weighted as shot noise would have it.
    SYNC;
    float8 old[(VECTORS + TEAM - 1) / TEAM], new[(VECTORS + TEAM - 1) / TEAM];
    SHARE(v, VECTORS) old[v / TEAM] = new[v / TEAM] = ZERO;
    for (int t = 0; t < count; t++) {
        global const TYPE(frames) *frame = AT(frames, start + t);
        if (t < onset) SHARE(v, VECTORS) old[v / TEAM] += gains[t] * PIXELS(frame + OFFSET(v));
        if (t >= settled) SHARE(v, VECTORS) new[v / TEAM] += gains[t] * PIXELS(frame + OFFSET(v));
    }
    SHARE(v, VECTORS) {
        const float8 was = old[v / TEAM] / onset, is = new[v / TEAM] / (count - settled);
        changes[v] = was > 0.0f ? is / was - 1.0f : ZERO;
        weights[v] = SEEN(v) & was > 0.0f ? was : ZERO;
    }
    SYNC;

    // A Gaussian on a level, by Gauss-Newton. The derivatives are nearly orthogonal, so each
    // parameter takes its own step. Where noise hides the width, it stays near the filter's.
    float2 centre = seen, sigma = guess;
    float height = 0.0f, level = 0.0f;
    for (int round = 0; round < 8; round++) {
        float8 part[14], across[4];
        UNROLL for (int k = 0; k < 14; k++) part[k] = ZERO;
        const float2 narrowness = 1.0f / sigma;
        UNROLL for (int k = 0; k < 4; k++) across[k] = bell((COLUMNS(k) - centre.x) * narrowness.x);
        SHARE(v, VECTORS) {
            const float8 ux = (COLUMNS(v) - centre.x) * narrowness.x;
            const float8 uy = (v / 4 - centre.y) * narrowness.y;
            const float8 spot = across[v % 4] * bell(uy), r = changes[v] - level - height * spot;
            const float8 slopes[7] = {spot, spot * ux, spot * uy, spot * (ux * ux - 0.5f),
                                      spot * (uy * uy - 0.5f), 1.0f - spot, r};
            UNROLL for (int k = 0; k < 7; k++) {
                part[k] += weights[v] * slopes[k] * r;
                part[7 + k] += weights[v] * slopes[k] * slopes[k];
            }
        }
        float flat[16] = {0.0f};
        UNROLL for (int k = 0; k < 14; k++) flat[k + k / 7] = sum8(part[k]);
        const float16 total = TEAM_SUM(vload16(0, flat), scratch);
        const float8 move = total.lo / (total.hi + 1e-20f);
        height += move.s0, level += move.s5;
        if (round == 0 || way * height <= 0.0f) continue;
        const float2 shift = move.s12 / height * sigma;
        const float2 doubt = total.s6 / (total.sd * total.sbc * height * height + 1e-30f) / 0.04f;
        const float2 growth = (move.s34 / height + doubt * (guess / sigma - 1.0f)) / (1.0f + doubt);
        const float2 wider = sigma * (1.0f + CLAMP(growth, (float2)-0.3f, (float2)0.3f));
        const float2 bounded = CLAMP(wider, (float2)0.5f, (float2)7.0f);
        centre += CLAMP(shift, (float2)-1.5f, (float2)1.5f);
        centre = CLAMP(centre, (float2)0.0f, (float2)(SIDE - 1));
        height *= ROOT(sigma.x * sigma.y / (bounded.x * bounded.y)), sigma = bounded;
    }

    global float *record = RECORD;
    if (MEMBER == 0) {
        const float2 strayed = centre - seen;
        // Narrower than any optics: a faulty pixel. Far from the peak: the fit found a neighbour.
        const bool spot = way * height > 0.0f && MAX(sigma.x, sigma.y) > 0.62f
                          && dot(strayed, strayed) < (3.0f + guess) * (3.0f + guess);
        const bool stays = !final || is_step(sums, count, split, way, noise);
        vstore16((float16)(convert_float2(corner) + centre, height, ROOT(sigma.x * sigma.y), score,
                           start + onset - ITEM * BLOCK, onset, count, final, spot, stays,
                           step / (noise + 1e-20f), (float4)0.0f), 0, record);
    }
    SHARE(t, SPAN) record[HEAD + t] = t < count ? trace[t] / (trace[0] + base) - 1.0f : 0.0f;
    const int2 from = convert_int2(centre + 0.5f) - PATCH / 2;
    SHARE(k, PATCH * PATCH) {
        const int x = from.x + k % PATCH, y = from.y + k / PATCH;
        const bool inside = x >= 0 && x < SIDE && y >= 0 && y < SIDE;
        record[HEAD + SPAN + k] = inside ? ((local float *)changes)[y * SIDE + x] : NAN;
    }
}
#undef COLUMNS
#undef OFFSET
#undef SEEN
#undef MEAN
#undef SPAN
#undef VECTORS
#undef SIDE
