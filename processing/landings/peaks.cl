// Lists local extremes of the score, of either sign, as (x, y, 2·scale + whether final, score).
// One that has just passed SIGHTING is an early sign. One that was larger a step ago than before
// and since is final: then the boundary lay at the landing, and the windows held all there is.
STAGE {
    const int width = WIDTH(score);
    global const float *step[3] = {AT(score, ITEM), AT(score, ITEM - 1), AT(score, ITEM - 2)};
    global int *list = AT(out, ITEM);
    EACH(i, y) {
        if (y == 0 || y == grid.y - 1) continue;
        const float8 now = LOAD(step[0] + y * width + 8 * i), then = LOAD(step[1] + y * width + 8 * i);
        if (max8(MAX(now * now, then * then)) < 0.7f * threshold * threshold) continue;
        for (int k = 0; k < 16; k++) {
            const int x = 8 * i + k / 2, at = y * width + x, final = k % 2;
            global const float *z = step[final] + at;
            const float way = *z > 0.0f ? 1.0f : -1.0f, height = way * *z;
            if (height < (final ? 0.85f * threshold : SIGHTING * threshold)) continue;
            bool peak = final || way * step[1][at] < SIGHTING * threshold;
            for (int n = 0; n < 9 && peak; n++) {
                if (x + n % 3 == 0 || x + n % 3 > width) continue;
                const int near = (n / 3 - 1) * width + n % 3 - 1;
                peak = n < 4 ? height > way * z[near] : height >= way * z[near];
                if (final) peak &= height >= way * step[0][at + near] && height > way * step[2][at + near];
            }
            if (!peak) continue;
            // The spot's centre lies between bins, where a parabola puts it higher.
            float top = height;
            for (int axis = x > 0 && x < width - 1 ? 0 : 1; axis < 2; axis++) {
                const float a = way * z[axis ? -width : -1], b = way * z[axis ? width : 1];
                top += (b - a) * (b - a) / (8.0f * (2.0f * height - a - b) + 1e-6f);
            }
            if (top < threshold) continue;
            const int row = atomic_inc(list) + 1, scale = z[PLANE(score)];
            if (row < HEIGHT(out)) vstore4((int4)(x, y, 2 * scale + final, as_int(way * top)), row, list);
        }
    }
}
