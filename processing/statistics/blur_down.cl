// Convolves the columns with TAPS.
STAGE {
    const float taps[] = {TAPS};
    global const float *plane = AT(image, ITEM);
    global float *blurred = AT(out, ITEM);
    EACH(i, y) {
        float8 sum = ZERO;
        UNROLL for (int k = -RADIUS; k <= RADIUS; k++)
            if (y + k >= 0 && y + k < HEIGHT(out))
                sum += taps[k + RADIUS] * LOAD(plane + (y + k) * WIDTH(out) + 8 * i);
        STORE(sum, blurred + y * WIDTH(out) + 8 * i);
    }
}
