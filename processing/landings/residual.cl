// The change, less the nuisances that fit it best.
STAGE {
    global const float *sums = AT(fit, ITEM), *planes = AT(change, ITEM);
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
    global float *plane = AT(out, ITEM);
    EACH(i, y) {
        const int at = y * WIDTH(out) + 8 * i;
        float8 u = ZERO, pattern[4];
        if (y > 0 && y < grid.y - 1) {
            nuisances(pattern, planes + PLANE(out) + at, WIDTH(out), PLANE(out));
            u = LOAD(planes + at);
            UNROLL for (int k = 0; k < 4; k++) u -= m[k][4] * pattern[k];
        }
        STORE(u, plane + at);
    }
}
