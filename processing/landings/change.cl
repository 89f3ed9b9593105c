// Compares the blocks after a boundary with those before it. The planes are the difference in
// standard deviations, the background, and the weight: one over that deviation, or 0 if blind.
STAGE {
    const int before = AT(windows, ITEM)[0], after = AT(windows, ITEM)[1];
    global const float *block[2 * WINDOW];
    UNROLL for (int k = 0; k < 2 * WINDOW; k++) block[k] = AT(blocks, ITEM - 2 * WINDOW + 1 + k);
    const bool open = before && after;
    const float a = open ? 1.0f / after : 0.0f, b = open ? 1.0f / before : 0.0f;
    const float averaging = (a + b) / (BLOCK * MAX(before + after, 1));
    global float *planes = AT(out, ITEM);
    EACH(i, y) {
        const int at = y * WIDTH(out) + 8 * i;
        float8 old = ZERO, new = ZERO, variance = ZERO;
        for (int k = WINDOW - before; k < WINDOW; k++)
            old += LOAD(block[k] + at), variance += LOAD(block[k] + PLANE(out) + at);
        for (int k = WINDOW; k < WINDOW + after; k++)
            new += LOAD(block[k] + at), variance += LOAD(block[k] + PLANE(out) + at);
        const float8 weight =
            variance < (open ? BLIND / 1e6f : 0.0f) ? 1.0f / ROOT(variance * averaging) : ZERO;
        STORE((a * new - b * old) * weight, planes + at);
        STORE(0.5f * (a * new + b * old), planes + PLANE(out) + at);
        STORE(weight, planes + 2 * PLANE(out) + at);
    }
}
