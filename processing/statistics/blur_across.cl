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
            float8 left = LOAD(here), right = left;
            float8 further_left = i > 0 ? LOAD(here - 8) : ZERO;
            float8 further_right = i < grid.x - 1 ? LOAD(here + 8) : ZERO;
            sum = taps[RADIUS] * left;
            UNROLL for (int k = 1; k <= RADIUS; k++) {
                left = (float8)(further_left.s7, left.s012, left.s3456);
                right = (float8)(right.s1234, right.s567, further_right.s0);
                further_left = further_left.s70123456, further_right = further_right.s12345670;
                sum += taps[RADIUS - k] * left + taps[RADIUS + k] * right;
            }
        }
        STORE(sum, blurred + y * WIDTH(out) + 8 * i);
    }
}
