// Examines a peak in the frames themselves: when it came, whether it stayed, and where and how
// strong it is. It fills up to three records, since particles that land close together in place and
// time make one peak. Each is HEAD floats as sighting.py names them, the trace, and the patch.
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
    global const float *usable =
        AT(change, item) + 2 * PLANE(change) + corner.y / 2 * WIDTH(change) + corner.x / 2;
#define FRAME(t) (AT(frames, start + (t)) + corner.y * width + corner.x)
#define LIGHT(frame, v) (PIXELS(frame + (v) / 4 * width + (v) % 4 * 8) - black)
#define USABLE(v) (LOAD(usable + (v) / 8 * WIDTH(change) + (v) % 4 * 4).s00112233 > 0.0f)

    // With a black level, or a mean that has saturated pixels in it, this place follows the mean
    // brightness more or less than in proportion. The nuisances say by how much.
    SHARE(t, count) trace[t] = AT(levels, start + t)[0];
    SYNC;
    float brighter = 0.0f;
    for (int t = 0; t < count; t++)
        brighter += (trace[t] / trace[0] - 1.0f) / (t < before ? -before : count - before);
    const float4 amount = amounts(AT(fit, item));
    const float background = AT(change, item)[PLANE(change) + entry.y * WIDTH(change) + entry.x];
    const float left = (amount.x + amount.y * (background - 1.0f)) / MAX(background, 0.01f);
    const float excess = CLAMP(left * brighter / (brighter * brighter + 1e-5f), -0.9f, 0.9f);
    SHARE(t, count) gains[t] = 1.0f / (trace[t] + excess * (trace[t] - trace[0]));

    // The trace: each frame under a filter of the size at which the peak was found.
    SHARE(v, VECTORS) weights[v] = USABLE(v) ? bell_at(v, seen, guess) : ZERO;
    SYNC;
    const int reach = 2.5f * guess + 1.0f;
    const int top = MAX((int)seen.y - reach + 1, 0), bottom = MIN((int)seen.y + reach + 1, SIDE);
    SHARE(t, count) {
        global const TYPE(frames) *frame = FRAME(t);
        float8 sum = ZERO;
        for (int v = 4 * top; v < 4 * bottom; v++) sum += weights[v] * LIGHT(frame, v);
        trace[t] = sum8(sum) * gains[t];
    }
    SYNC;
    if (MEMBER == 0) {
        sums[0] = 0.0f;
        for (int t = 0; t < count; t++) sums[t + 1] = sums[t] + way * (trace[t] - trace[0]);
    }
    SYNC;
    float noise = 0.0f;
    for (int t = 1; t < count; t++) noise += fabs(trace[t] - trace[t - 1]) * (0.886f / (count - 1));

    const int latest = final ? MIN(before + 3 * BLOCK, count - 1) : count - 1;
    Step steps[3] = {best_step(sums, 0, MAX(before - 3 * BLOCK, 1), latest, count)};
    const float main_clarity = step_clarity(sums, steps[0]);
    if (final) {
        steps[1] = other_step(sums, steps[0], false, noise);
        steps[2] = other_step(sums, steps[0], true, noise);
        if (!beat_a_ramp(sums, steps)) steps[1].split = steps[2].split = 0;
        if (steps[1].split) steps[0].from = steps[1].split + RISE - 1;
        if (steps[2].split) steps[0].to = steps[2].split - 1;
    }

    for (int n = 0; n < 3; n++) {
        const Step step = steps[n];
        global float *record = RECORD(n);
        const float share = step.split ? step_clarity(sums, step) / main_clarity : 0.0f;
        if (MEMBER == 0) record[0] = 0.0f;
        if (!(share * way * score >= threshold)) continue;
        // The first frame that clearly shows the particle is its frame.
        const float height = step_height(sums, step);
        const float base = (sums[step.split] - sums[step.from]) / (step.split - step.from);
        int onset = step.split;
        while (onset > MAX(step.split - RISE + 1, step.from + 1)
               && sums[onset] - sums[onset - 1] - base > MAX(2.5f * noise, 0.1f * height))
            onset--;
        const int settled = MIN(step.split + 1, step.to - 1);

        // The patch: each pixel after over before, weighted as shot noise would have it.
        SYNC;
        float8 old[(VECTORS + TEAM - 1) / TEAM], new[(VECTORS + TEAM - 1) / TEAM];
        SHARE(v, VECTORS) old[v / TEAM] = new[v / TEAM] = ZERO;
        for (int t = final ? step.from : MAX(step.from, onset - 2 * BLOCK); t < step.to; t++) {
            global const TYPE(frames) *frame = FRAME(t);
            const float gain = gains[t];
            if (t < onset) SHARE(v, VECTORS) old[v / TEAM] += gain * LIGHT(frame, v);
            if (t >= settled) SHARE(v, VECTORS) new[v / TEAM] += gain * LIGHT(frame, v);
        }
        SHARE(v, VECTORS) {
            const float8 was = old[v / TEAM] / (final ? onset - step.from : MIN(onset, 2 * BLOCK));
            const float8 is = new[v / TEAM] / (step.to - settled);
            changes[v] = was > 0.0f ? way * (is / was - 1.0f) : ZERO;
            weights[v] = USABLE(v) & was > 0.0f ? was : ZERO;
        }
        const Spot spot = fit_spot(changes, weights, seen, guess, scratch);
        SYNC;

        if (MEMBER == 0) {
            const float2 strayed = spot.centre - seen, place = convert_float2(corner) + spot.centre;
            // Far from the peak, the fit has found a neighbour.
            record[0] = spot.height > 0.0f && !is_one_pixel((local float *)changes, spot)
                        && dot(strayed, strayed) < (3.0f + guess) * (3.0f + guess);
            record[1] = place.x, record[2] = place.y, record[3] = way * spot.height;
            record[4] = ROOT(spot.sigma.x * spot.sigma.y);
            record[5] = score * share;
            record[6] = start + onset - ITEM * BLOCK, record[7] = onset, record[8] = count;
            record[9] = final;
            record[10] = !final || (is_step(sums, step, noise) && rests(sums, step, noise));
            record[11] = height / (noise + 1e-20f);
        }
        SHARE(t, count) record[HEAD + t] = trace[t] / (trace[0] + way * base) - 1.0f;
        const int2 from = convert_int2(spot.centre + 0.5f) - PATCH / 2;
        SHARE(k, PATCH * PATCH) {
            const int x = from.x + k % PATCH, y = from.y + k / PATCH;
            const bool inside = x >= 0 && x < SIDE && y >= 0 && y < SIDE;
            record[HEAD + SPAN + k] = inside ? way * ((local float *)changes)[y * SIDE + x] : NAN;
        }
    }
#undef FRAME
#undef LIGHT
#undef USABLE
}
