// One transform along rows or columns, with a factor on each value before it and after it.
// With PAIRED, two real rows are one complex line, and their half spectra are parted at the end.
// MIRRORED columns are such a half, and also give the other, which holds their conjugates.
int given = size, across_lines = lines;
global const TYPE(data) *from = AT(data, ITEM);
global float *to = AT(out, ITEM - origin);
#define PLACE(count, i, lane) (DOWN ? (i) * across_lines + line + lane : (line + lane) * (count) + (i))

SHARE(i, n) {
    HELD(i) = (cell){0, 0};
    if (i >= given && !EDGES) continue;
    int source = i < given ? i : i < (given + n) / 2 ? given - 1 : 0;
    if (DOWN) FORESEE(from + PLACE(given, source + 12, BUNDLE - 1) * (1 + COMPLEX_IN));
    EACH_LINE(lane,
        if (PAIRED) {
            const int row = 2 * (line + lane);
            COMPONENT(i, 0, lane) = from[row * given + source];
            COMPONENT(i, 1, lane) = from[MIN(row + 1, HEIGHT(data) - 1) * given + source];
        } else {
            COMPONENT(i, 0, lane) = from[PLACE(given, source, lane) * (1 + COMPLEX_IN)];
            if (COMPLEX_IN) COMPONENT(i, 1, lane) = from[PLACE(given, source, lane) * 2 + 1];
        }
    )
    if (!CPU) HELD(i) = turned(HELD(i), ((global const float2 *)before)[i]);
}
// A CPU stalls on a vector whose parts it has only just stored.
if (CPU) SHARE(i, EDGES ? n : MIN(given, n))
    HELD(i) = turned(HELD(i), ((global const float2 *)before)[i]);
TRANSFORM
#if CONVOLVES
SHARE(i, n) HELD(i) = turned(HELD(i), ((global const float2 *)response)[i]);
TRANSFORM_REVERSED
#endif
int kept = HEIGHT(after);
#define RESULT(k) turned(HELD(picks[k]), ((global const float2 *)after)[k])
#if PAIRED
SHARE(k, HEIGHT(out)) {
    const cell a = RESULT(k), b = RESULT(k ? kept - k : 0);
    const cell even = {(a.re + b.re) / 2, (a.im - b.im) / 2};
    const cell odd = {(a.im + b.im) / 2, (b.re - a.re) / 2};
    EACH_LINE(lane,
        const int row = 2 * (line + lane);
        global float2 *place = (global float2 *)to + row * HEIGHT(out) + k;
        place[0] = (float2)(((float *)&even.re)[lane], ((float *)&even.im)[lane]);
        if (row + 1 < out_layout.z)
            place[HEIGHT(out)] = (float2)(((float *)&odd.re)[lane], ((float *)&odd.im)[lane]);
    )
}
#elif MIRRORED
const int columns = HEIGHT(out), left = (int)centred * columns / 2, top = (int)centred * kept / 2;
SHARE(k, kept) {
    const cell value = RESULT(k);
    const int opposite = 2 * top - k + (k > 2 * top ? kept : 2 * top - k == kept ? -kept : 0);
    global float2 *own = (global float2 *)to + k * columns;
    global float2 *other = (global float2 *)to + opposite * columns;
    FORESEE(own + 12 * columns + left + line);
    FORESEE(own + 12 * columns + left + line + BUNDLE - 1);
    FORESEE(other - 12 * columns + (left ? left : columns) - line - BUNDLE + 1);
    EACH_LINE(lane,
        const int column = line + lane;
        const float re = ((float *)&value.re)[lane], im = ((float *)&value.im)[lane];
        own[left + column - (left + column < columns ? 0 : columns)] = (float2)(re, im);
        if (column && 2 * column < columns) other[(left ? left : columns) - column] = (float2)(re, -im);
    )
}
#else
SHARE(k, kept) {
    cell value = RESULT(k);
    if (DOWN) FORESEE(to + PLACE(kept, k + 12, BUNDLE - 1) * (1 + COMPLEX_OUT));
    EACH_LINE(lane,
        to[PLACE(kept, k, lane) * (1 + COMPLEX_OUT)] = ((float *)&value.re)[lane];
        if (COMPLEX_OUT) to[PLACE(kept, k, lane) * 2 + 1] = ((float *)&value.im)[lane];
    )
}
#endif
#undef RESULT
#undef PLACE
