// One transform along rows or columns, with a factor on each value before it and after it.
int given = size, across_lines = lines;
global const float *from = AT(data, ITEM);
global float *to = AT(out, ITEM);
#define PLACE(count, i, lane) (DOWN ? (i) * across_lines + line + lane : (line + lane) * (count) + (i))

SHARE(i, n) {
    HELD(i) = (cell){0, 0};
    if (i >= given && !EDGES) continue;
    int source = i < given ? i : i < (given + n) / 2 ? given - 1 : 0;
    if (DOWN) FORESEE(from + PLACE(given, source + 12, 0) * (1 + COMPLEX_IN));
    EACH_LINE(lane,
        COMPONENT(i, 0, lane) = from[PLACE(given, source, lane) * (1 + COMPLEX_IN)];
        if (COMPLEX_IN) COMPONENT(i, 1, lane) = from[PLACE(given, source, lane) * 2 + 1];
    )
    HELD(i) = turned(HELD(i), ((global const float2 *)before)[i]);
}
TRANSFORM
int kept = HEIGHT(after);
SHARE(k, kept) {
    int frequency = k + (int)start;
    cell value = turned(HELD(places[frequency % n]), ((global const float2 *)after)[k]);
    if (DOWN) FORESEE(to + PLACE(kept, k + 12, 0) * (1 + COMPLEX_OUT));
    EACH_LINE(lane,
        to[PLACE(kept, k, lane) * (1 + COMPLEX_OUT)] = ((float *)&value.re)[lane];
        if (COMPLEX_OUT) to[PLACE(kept, k, lane) * 2 + 1] = ((float *)&value.im)[lane];
    )
}
#undef PLACE
