// Brings the short windows to the boundary of the long ones, and takes out what changes steadily:
// the lesser of the changes ASIDE steps before and after, if they agree in sign. Unlike a fitted
// slope, that leaves no echo of the other sign around a landing.
STAGE {
    const long own = ITEM - (WINDOW - SHORT);
    global const float *now = AT(blurred, ITEM), *middle = AT(blurred, own);
    global const float *earlier = AT(blurred, own - ASIDE), *later = AT(blurred, own + ASIDE);
    global float *planes = AT(out, ITEM);
    EACH(i, y) UNROLL for (int s = 0; s < 3; s++) {
        const int at = s * PLANE(out) + y * WIDTH(out) + 8 * i, quick = at + 3 * PLANE(out);
        const float8 a = LOAD(earlier + quick), b = LOAD(later + quick);
        const float8 lesser = MAX(MIN(a, b), ZERO) + MIN(MAX(a, b), ZERO);
        const float8 trend = a * b == 0.0f ? a + b : lesser;  // Beside spoiled time, there is one.
        STORE(LOAD(now + at), planes + at);
        STORE(LOAD(middle + quick) - trend, planes + quick);
    }
}
