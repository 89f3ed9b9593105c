// A tile's share of the frame's mean, whether it exceeds 8, 10, 12, 14 and 16 bits, and its top.
// The first and last rows are left out: a camera may put a status line there.
STAGE {
    global const float *plane = AT(bins, ITEM);
    global float *records = AT(out, ITEM);
    EACH(i, j) {
        float8 sum = ZERO, most = ZERO;
        for (int y = MAX(j * ROWS, 1); y < MIN(j * ROWS + ROWS, HEIGHT(bins) - 1); y++) {
            const float8 v = LOAD(plane + y * WIDTH(bins) + 8 * i);
            sum += v;
            most = MAX(most, v);
        }
        const float top = max8(most) + black;
        float16 record = 0.0f;
        record.s0 = sum8(sum) / (columns * (HEIGHT(bins) - 2));
        record.s1 = top > 255.0f;
        record.s2 = top > 1023.0f;
        record.s3 = top > 4095.0f;
        record.s4 = top > 16383.0f;
        record.s5 = top > 65535.0f;
        record.s6 = top;
        vstore16(record, j * grid.x + i, records);
    }
}
