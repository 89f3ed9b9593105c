// Sums along rays, and their reverse. A view is an angle's cosine, sine, weight and row.

// Linear interpolation at eight places, none below 0, each in the row that starts at `rows`.
INLINE float8 between(global const float *values, int8 rows, float8 places) {
    float8 low, high;
#if CPU && defined(__clang__)
    int8 whole = __builtin_convertvector(places, int8);
    float8 part = places - __builtin_convertvector(whole, float8);
#else
    // Adding 2^23 rounds, at a quarter of the cost of a GPU's conversions.
    float8 raised = places - 0.5f + 12582912.0f;
    int8 whole = as_int8(raised) - 0x4b400000;
    float8 part = places - (raised - 12582912.0f);
#endif
    whole += rows;
#define FETCH(lane) low.lane = values[whole.lane], high.lane = (values + whole.lane)[1]
    FETCH(s0), FETCH(s1), FETCH(s2), FETCH(s3), FETCH(s4), FETCH(s5), FETCH(s6), FETCH(s7);
#undef FETCH
    return low + part * (high - low);
}

#define STEPS ((float8)(0, 1, 2, 3, 4, 5, 6, 7))

// Whether any of the eight pixels from (x, y) down lies within the circle.
INLINE bool reached(int x, int y, int radius) {
    int nearest = CLAMP(0, y, y + 7);
    return x * x + nearest * nearest <= radius * radius;
}

// What the views add to the eight pixels from (x, y) down. The axis is at `axis` in each row.
INLINE float8 smeared(global const float *rows, int width, float axis, global const float4 *views,
                      int count, int x, int y) {
    float8 sum = 0, down = (float)y + STEPS;
    for (int a = 0; a < count; a++) {
        float4 view = views[a];
        sum += view.z * between(rows + (int)view.w * width, 0, axis + x * view.x - down * view.y);
    }
    return sum;
}
