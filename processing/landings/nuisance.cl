// What changes the whole image at once: a black level, a gain, and a drift along each axis.
#ifndef NUISANCE
#define NUISANCE
// How each would show at a vector of `change`. Beside a blind bin a slope cannot be trusted, so
// there it only adds to `steepness`: the squared slopes, in the same units.
INLINE void nuisances(float8 *pattern, float8 *steepness, global const float *background, int width,
                      int plane) {
    global const float *weights = background + plane;
    const float8 weight = LOAD(weights);
    pattern[0] = weight;
    pattern[1] = weight * (LOAD(background) - 1.0f);
    *steepness = ZERO;
    UNROLL for (int axis = 0; axis < 2; axis++) {
        const int step = axis ? width : 1;
        const float8 slope = weight * (LOAD(background + step) - LOAD(background - step));
        pattern[2 + axis] = LOAD(weights + step) * LOAD(weights - step) > 0.0f ? slope : ZERO;
        *steepness += slope * slope;
    }
}

// How much of each there is, from the total of nuisance_sums.cl.
INLINE float4 amounts(global const float *sums) {
    float m[4][5];
    UNROLL for (int r = 0; r < 4; r++) {
        UNROLL for (int c = 0; c <= r; c++) m[r][c] = m[c][r] = sums[r * (r + 1) / 2 + c];
        m[r][r] = 1.0001f * m[r][r] + 1.0f;  // Keeps it solvable where the image is flat.
        m[r][4] = sums[10 + r];
    }
    UNROLL for (int p = 0; p < 4; p++) {
        const float pivot = 1.0f / m[p][p];
        UNROLL for (int c = 0; c < 5; c++) m[p][c] *= pivot;
        UNROLL for (int r = 0; r < 4; r++) {
            const float factor = r == p ? 0.0f : m[r][p];
            UNROLL for (int c = 0; c < 5; c++) m[r][c] -= factor * m[p][c];
        }
    }
    return (float4)(m[0][4], m[1][4], m[2][4], m[3][4]);
}
#endif
