// The fast Fourier transform of a bundle of lines that one team holds: eight side by side on a
// CPU, one on a GPU. It works in place, so the spectrum is left in digit-reversed order.

#if CPU
#define BUNDLE 8
typedef float8 across;
#define SPREAD(i) (i)
#else
#define BUNDLE 1
typedef float across;
// Keeps steps of a power of two from all falling on one bank of local memory.
#define SPREAD(i) ((i) ^ (((i) >> 4 ^ (i) >> 8) & 15))
#endif

#if CPU && defined(__x86_64__)
#define FORESEE(p) __builtin_prefetch((const void *)(size_t)(p))
#else
#define FORESEE(p)
#endif

typedef struct { across re, im; } cell;

#if TEAM == 1
#define SETTLE
#else
#define SETTLE barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif

// A body of a stage fills `held`, calls TRANSFORM, and finds frequency k at HELD(places[k]).
#define HELD(i) held[SPREAD(i)]
#define COMPONENT(i, part, lane) ((SPACE float *)&HELD(i))[part * BUNDLE + lane]

// A full bundle gets a loop of fixed length, which a CPU turns into vectors.
#define EACH_LINE(lane, ...)                                           \
    if (BUNDLE == 1 || line + BUNDLE <= lines) {                       \
        UNROLL for (int lane = 0; lane < BUNDLE; lane++) { __VA_ARGS__ } \
    } else                                                             \
        for (int lane = 0; lane < lines - line; lane++) { __VA_ARGS__ }

INLINE float2 times(float2 a, float2 b) {
    return (float2)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

INLINE cell turned(cell a, float2 b) {
    return (cell){a.re * b.x - a.im * b.y, a.re * b.y + a.im * b.x};
}

INLINE cell plus(cell a, cell b, float sign) {
    return (cell){a.re + sign * b.re, a.im + sign * b.im};
}

// `roots` are the n-th roots of unity, in the order that gives the wanted direction.
INLINE void butterfly(cell *v, int radix, global const float2 *roots, int n) {
    cell w[5];
    if (radix == 4) {
        cell a = plus(v[0], v[2], 1), b = plus(v[0], v[2], -1);
        cell c = plus(v[1], v[3], 1), d = plus(v[1], v[3], -1);
        float sign = roots[n / 4].y;
        d = (cell){-d.im, d.re};
        w[0] = plus(a, c, 1), w[1] = plus(b, d, sign), w[2] = plus(a, c, -1), w[3] = plus(b, d, -sign);
    } else if (radix == 2) {
        w[0] = plus(v[0], v[1], 1), w[1] = plus(v[0], v[1], -1);
    } else {
        UNROLL for (int k = 0; k < 5; k++) if (k < radix) {
            w[k] = v[0];
            UNROLL for (int j = 1; j < 5; j++) if (j < radix)
                w[k] = plus(w[k], k ? turned(v[j], roots[j * k % radix * (n / radix)]) : v[j], 1);
        }
    }
    UNROLL for (int k = 0; k < 5; k++) if (k < radix) v[k] = w[k];
}

#if TEAM == 1
#define EACH_BUTTERFLY(radix) \
    for (int start = 0; start < n; start += span) for (int j = 0, at = start; j < step; j++, at++)
#else
#define EACH_BUTTERFLY(radix)                                                            \
    SHARE(b, n / radix) for (int j = b % step, at = (b - j) * radix + j; at >= 0; at = -1)
#endif

#define TWIDDLED(value, wanted) \
    (k && wanted ? turned(value, ((global const float2 *)roots)[j * k * pace]) : value)
#define PASS(radix, gathering)                                                                      \
    {                                                                                               \
        int step = span / radix, pace = n / span;                                                   \
        SETTLE;                                                                                     \
        EACH_BUTTERFLY(radix) {                                                                     \
            cell v[5];                                                                              \
            UNROLL for (int k = 0; k < radix; k++) v[k] = TWIDDLED(HELD(at + k * step), gathering); \
            butterfly(v, radix, (global const float2 *)roots, n);                                   \
            UNROLL for (int k = 0; k < radix; k++) HELD(at + k * step) = TWIDDLED(v[k], !gathering); \
        }                                                                                           \
    }
#define PASSES(radix) for (; span % radix == 0; span /= radix) PASS(radix, 0)
#define PASSES_BACK(radix, due) while (due) { span *= radix; PASS(radix, 1) }

#define TRANSFORM                               \
    {                                           \
        int span = n;                           \
        PASSES(4) PASSES(2) PASSES(3) PASSES(5) \
        SETTLE;                                 \
    }

// The same transform, of values in digit-reversed order. It leaves them in their natural one.
#define TRANSFORM_REVERSED                                                  \
    {                                                                       \
        int span = 1;                                                       \
        PASSES_BACK(5, n / span % 5 == 0) PASSES_BACK(3, n / span % 3 == 0) \
        PASSES_BACK(2, n / span & 0x2aaaaaaa) PASSES_BACK(4, span < n)      \
        SETTLE;                                                             \
    }
