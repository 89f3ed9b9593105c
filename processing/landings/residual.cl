// The change, less the nuisances that fit it best. Slopes tell a drift's effect only roughly, so
// where that effect is large, what remains is taken with as much doubt.
STAGE {
    global const float *planes = AT(change, ITEM);
    global float *plane = AT(out, ITEM);
    const float4 amount = amounts(AT(fit, ITEM));
    const float doubt = 0.4f * (amount.z * amount.z + amount.w * amount.w);
    EACH(i, y) {
        const int at = y * WIDTH(out) + 8 * i;
        float8 u = ZERO, pattern[4], steepness;
        if (y > 0 && y < grid.y - 1) {
            nuisances(pattern, &steepness, planes + PLANE(out) + at, WIDTH(out), PLANE(out));
            u = LOAD(planes + at) - amount.x * pattern[0] - amount.y * pattern[1]
                - amount.z * pattern[2] - amount.w * pattern[3];
            u /= ROOT(1.0f + doubt * steepness);
        }
        STORE(u, plane + at);
    }
}
