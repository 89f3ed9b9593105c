// The mean of each 2×2 pixels.
STAGE {
    const int width = WIDTH(frames);
    global const TYPE(frames) *frame = AT(frames, ITEM);
    global float *bins = AT(out, ITEM);
    EACH(i, y) {
        const int at = 2 * y * width + 16 * i;
        float8 left = PIXELS(frame + at) + PIXELS(frame + at + width);
        float8 right = PIXELS(frame + at + 8) + PIXELS(frame + at + width + 8);
        STORE(8 * i + LANE < width / 2 ? 0.25f * pairs(left, right) - black : ZERO,
              bins + y * WIDTH(out) + 8 * i);
    }
}
