// Convolves the rows with TAPS.
STAGE {
    const float taps[] = {TAPS};
    global const float *plane = AT(image, ITEM);
    global float *blurred = AT(out, ITEM);
    EACH(i, y) {
        global const float *here = plane + y * WIDTH(out) + 8 * i;
        float8 sum = ZERO;
        if (i > 0 && i < grid.x - 1) {
            UNROLL for (int k = -RADIUS; k <= RADIUS; k++) sum += taps[k + RADIUS] * LOAD(here + k);
        } else {
            float line[24];
            vstore8(i > 0 ? LOAD(here - 8) : ZERO, 0, line);
            vstore8(LOAD(here), 1, line);
            vstore8(i < grid.x - 1 ? LOAD(here + 8) : ZERO, 2, line);
            UNROLL for (int k = -RADIUS; k <= RADIUS; k++) sum += taps[k + RADIUS] * LOAD(line + 8 + k);
        }
        STORE(sum, blurred + y * WIDTH(out) + 8 * i);
    }
}
