// A tile's part of the least-squares fit of the nuisances, and its number of usable bins.
STAGE {
    global const float *planes = AT(change, ITEM);
    global float *records = AT(out, ITEM);
    EACH(i, j) {
        float8 sums[15], pattern[4], steepness;
        UNROLL for (int k = 0; k < 15; k++) sums[k] = ZERO;
        for (int y = MAX(j * TILE, 1); y < MIN(j * TILE + TILE, HEIGHT(change) - 1); y++) {
            global const float *here = planes + y * WIDTH(change) + 8 * i;
            nuisances(pattern, &steepness, here + PLANE(change), WIDTH(change), PLANE(change));
            // Clipped for the drift, or a strong landing on an edge would pass for it.
            const float8 u = LOAD(here), clipped = CLAMP(u, -5.0f * ONE, 5.0f * ONE);
            UNROLL for (int r = 0; r < 4; r++) {
                UNROLL for (int c = 0; c <= r; c++)
                    sums[r * (r + 1) / 2 + c] += pattern[r] * pattern[c];
                sums[10 + r] += pattern[r] * (r < 2 ? u : clipped);
            }
            sums[14] += pattern[0] > 0.0f ? ONE : ZERO;
        }
        global float *record = records + 16 * (j * grid.x + i);
        UNROLL for (int k = 0; k < 16; k++) record[k] = k < 15 ? sum8(sums[k]) : 0.0f;
    }
}
