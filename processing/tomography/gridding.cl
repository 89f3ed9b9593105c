// Spreads the projections' spectra, which lie on spokes, over rows of the slice's spectrum, and
// transforms those rows. A spoke holds its step across, its step down, its row and its weight,
// which is negative where the spoke is the mirror image of what was measured.
global const float2 *samples = (global const float2 *)AT(spectra, ITEM);
global const float4 *spoke = (global const float4 *)spokes;
const int reach = HEIGHT(spectra), middle = n / 2;
const int row = line - 2;
#define END(s) MIN(reach, (int)((middle - 3) / MAX(MAX(s.x, -s.x), s.y)) + 1)
// A place is counted in parts of a cell. From WINDOW on lie the weights of `cell` and those after it.
#define PARTS(place) (int)((place) * STEPS_IN_CELL + 0.5f)
#define WINDOW(parts, cell) \
    (window + (uint)(parts) % STEPS_IN_CELL * 12 + 9 + (cell) - (int)((uint)(parts) / STEPS_IN_CELL))

#if CPU
// The team owns its rows, so each sample is added to the cells around it.
SHARE(i, n) HELD(i) = (cell){0, 0};
for (int a = 0; a < HEIGHT(spokes); a++) {
    float4 s = spoke[a];
    float down = MAX(s.y, 1e-6f), low = (row - 2) / down, high = (row + BUNDLE + 1) / down;
    int first = low < 0 ? 0 : (int)MIN(low, reach) + 1, end = MIN(END(s), high + 1);
    float4 soon = spoke[MIN(a + 6, HEIGHT(spokes) - 1)];
    UNROLL for (int k = 0; k < 24; k += 8) FORESEE(samples + (int)soon.z * reach + first + k);
    global const float2 *along = samples + (int)s.z * reach;
    float2 weight = (float2)(MAX(s.w, -s.w), s.w);
    for (int k = first; k < end; k++) {
        int x = PARTS(middle + k * s.x), left = (uint)x / STEPS_IN_CELL - 1;
        float8 downwards = LOAD(WINDOW(PARTS(k * s.y), row));
        float2 value = along[k] * weight;
        cell part = {downwards * value.x, downwards * value.y};
        UNROLL for (int j = 0; j < 4; j++)
            HELD(left + j) = plus(HELD(left + j), part, WINDOW(x, left)[j]);
    }
}
#else
// Without atomic floats, each cell collects the samples of the spokes that pass near it. All pass
// the hub, so its 32 cells are first collected in 64 parts each, while `held` is still free.
cell own = {0, 0};
const int hub = middle - 16;
const bool crowded = row < 16 && hub >= 0 && TEAM >= 32;
for (int parts = crowded ? 64 : 1; parts; parts /= 64) {
    SHARE(place, parts > 1 ? 32 * 64 : n) {
        int i = parts > 1 ? hub + place % 32 : place;
        if (parts == 1 && crowded && i >= hub && i < hub + 32) continue;
        float x = i - middle, radius = sqrt(x * x + row * row), near = 2.83f;
        int first = 0, end = radius < reach * pace + near ? HEIGHT(spokes) : 0;
        if (end && radius > 2 * near) {
            float direction = atan2((float)row, x), fan = asin(near / radius);
            direction += direction < -M_PI_2_F ? 2 * M_PI_F : 0;
            float bins = WIDTH(firsts) - 1;
            first = firsts[(int)clamp((direction - fan) * M_1_PI_F * bins, 0.0f, bins)];
            end = firsts[(int)clamp((direction + fan) * M_1_PI_F * bins + 1, 0.0f, bins)];
        }
        float2 sum = 0;
        for (int a = first + place / 32 % parts; a < end; a += parts) {
            float4 s = spoke[a];
            // The samples within two cells of this one along the spoke's longer direction.
            bool flat = fabs(s.x) > s.y;
            float step = 1 / (flat ? s.x : s.y), along = (flat ? x : row) * step;
            float last = min(along + 2 * fabs(step), (float)END(s));
            for (int k = max((int)ceil(along - 2 * fabs(step)), 0); k < last; k++) {
                if (fabs(x - k * s.x) >= 2 || fabs(row - k * s.y) >= 2) continue;
                float weight = *WINDOW(PARTS(middle + k * s.x), i) * *WINDOW(PARTS(k * s.y), row);
                sum += weight * samples[(int)s.z * reach + k] * (float2)(fabs(s.w), s.w);
            }
        }
        HELD(place) = (cell){sum.x, sum.y};
    }
    SETTLE;
    if (parts > 1 && MEMBER < 32)
        for (int part = 0; part < parts; part++) own = plus(own, HELD(part * 32 + MEMBER), 1);
    SETTLE;
}
if (crowded && MEMBER < 32) HELD(hub + MEMBER) = own;
#endif
TRANSFORM

global float2 *to = (global float2 *)AT(out, ITEM);
const int size = HEIGHT(after);
SHARE(k, size) {
    int column = k - size / 2;
    cell value = turned(HELD(places[column + (column < 0) * n]), ((global const float2 *)after)[k]);
    EACH_LINE(lane,
        to[(line + lane) * size + k] = (float2)(((float *)&value.re)[lane], ((float *)&value.im)[lane]);
    )
}
#undef END
#undef PARTS
#undef WINDOW
