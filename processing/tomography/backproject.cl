STAGE {
    const int size = WIDTH(out), radius = size / 2;
    global float *slice = AT(out, ITEM);
    EACH(i, j) {
        float8 sum = 0;
        if (reached(i - radius, 8 * j - radius, radius))
            sum = smeared(AT(rows, ITEM), WIDTH(rows), axis, (global const float4 *)views,
                          HEIGHT(views), i - radius, 8 * j - radius);
        UNROLL for (int k = 0; k < 8; k++)
            if (8 * j + k < size) slice[(8 * j + k) * size + i] = ((float *)&sum)[k];
    }
}
