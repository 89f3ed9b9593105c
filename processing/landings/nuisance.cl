// What changes the whole image at once: a black level, a gain, and a drift along each axis.
// This fills in how each would show at a vector of `change`, for both kernels that need it.
#ifndef NUISANCE
#define NUISANCE
INLINE void nuisances(float8 *pattern, global const float *background, int width, int plane) {
    global const float *weights = background + plane;
    const float8 weight = LOAD(weights);
    pattern[0] = weight;
    pattern[1] = weight * (LOAD(background) - 1.0f);
    UNROLL for (int axis = 0; axis < 2; axis++) {
        const int step = axis ? width : 1;
        const float8 slope = LOAD(background + step) - LOAD(background - step);
        pattern[2 + axis] = LOAD(weights + step) * LOAD(weights - step) > 0.0f ? weight * slope : ZERO;
    }
}
#endif
