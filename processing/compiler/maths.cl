// What compiled Python calls where OpenCL's own results differ from NumPy's, or are slow on a CPU.

// A processor traps on a division by 0, and of the least integer by -1.
#define PY_WHOLE(T, U)                                                          \
    INLINE bool py_traps_##T(T b) { return (b == 0) | ((b < 0) & (b == (T)-1)); } \
    INLINE T py_fmod_##T(T a, T b) { return a % (py_traps_##T(b) ? 1 : b); }    \
    INLINE T py_remainder_##T(T a, T b) {                                       \
        const T rest = py_fmod_##T(a, b);                                       \
        return (rest != 0) & ((rest < 0) != (b < 0)) ? rest + b : rest;         \
    }                                                                           \
    INLINE T py_floor_divide_##T(T a, T b) {                                    \
        const T rest = py_fmod_##T(a, b), whole = a / (py_traps_##T(b) ? 1 : b); \
        return py_traps_##T(b) ? (U)a * (U)b : whole - ((rest != 0) & ((rest < 0) != (b < 0))); \
    }                                                                           \
    INLINE T py_power_##T(T a, T b) {                                           \
        U result = 1, base = a;                                                 \
        if (b < 0 && a != 1 && a != (T)-1) return 0;                            \
        for (U bits = b; bits; bits >>= 1, base *= base)                        \
            if (bits & 1) result *= base;                                       \
        return result;                                                          \
    }
PY_WHOLE(int, uint) PY_WHOLE(uint, uint) PY_WHOLE(long, ulong) PY_WHOLE(ulong, ulong)

// From the exact remainder, because floor(a / b) is wrong where the quotient rounds up.
#define PY_REAL(T)                                                              \
    INLINE int py_int_##T(T a) { return py_fabs_##T(a) < 0x1p31f ? (int)a : INT_MIN; }      \
    INLINE long py_long_##T(T a) { return py_fabs_##T(a) < 0x1p63f ? (long)a : LONG_MIN; }  \
    INLINE ulong py_ulong_##T(T a) { return a >= 0 && a < 0x1p64f ? (ulong)a : py_long_##T(a); } \
    INLINE T py_remainder_##T(T a, T b) {                                       \
        const T rest = fmod(a, b);                                              \
        return rest == 0 ? copysign((T)0, b) : (rest < 0) != (b < 0) ? rest + b : rest; \
    }                                                                           \
    INLINE T py_floor_divide_##T(T a, T b) {                                    \
        const T rest = fmod(a, b);                                              \
        const T near = (a - rest) / b - (T)((rest != 0) & ((rest < 0) != (b < 0))); \
        const T whole = floor(near) + (T)(near - floor(near) > 0.5f);           \
        return b == 0 ? a / b : near == 0 ? copysign((T)0, a / b) : whole;      \
    }
#define PY_AS(T, name, other) INLINE T py_##name##_##T(T a) { return other(a); }
#define PY_SIMPLE(T, before, after)                                                \
    PY_AS(T, sqrt, before##sqrt##after) PY_AS(T, fabs, before##fabs##after)        \
    PY_AS(T, floor, before##floor##after) PY_AS(T, ceil, before##ceil##after)      \
    PY_AS(T, trunc, before##trunc##after) PY_AS(T, rint, before##rint##after)
// OpenCL lets pow(10, 3) and log10(1000) miss the whole number, and on a GPU they do.
#define PY_BUILT_IN(T)                                                             \
    PY_AS(T, sin, sin) PY_AS(T, cos, cos) PY_AS(T, exp, exp)                       \
    PY_AS(T, log, log)                                                             \
    INLINE T py_hypot_##T(T a, T b) { return hypot(a, b); }                        \
    INLINE T py_power_##T(T a, T b) {                                              \
        if (!(b > 0 && b <= 16 && b == floor(b))) return pow(a, b);                \
        T result = 1;                                                              \
        for (int bits = b; bits; bits >>= 1, a *= a) result *= bits & 1 ? a : 1;   \
        return result;                                                             \
    }                                                                              \
    INLINE T py_snapped_##T(T a, T base, T near) {                                 \
        const T whole = rint(near);                                                \
        return fabs(near - whole) < 1e-5f && py_power_##T(base, whole) == a ? whole : near; \
    }                                                                              \
    INLINE T py_log2_##T(T a) { return py_snapped_##T(a, 2, log2(a)); }            \
    INLINE T py_log10_##T(T a) { return py_snapped_##T(a, 10, log10(a)); }

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#if CPU && defined(__clang__) && defined(cl_khr_fp64)
// A CPU runtime's own functions stay calls, one for each pixel. These have no call and no branch.
PY_SIMPLE(float, __builtin_, f) PY_SIMPLE(double, __builtin_, )

// Adding this rounds to a whole number, which is then in the lowest bits.
#define PY_ROUNDER 0x1.8p23f
#define PY_WIDE_ROUNDER 0x1.8p52

// Twice exp(r), times half of 2^n: the half is finite up to the greatest n, and 0 at the least.
INLINE float py_exp_float(float a) {
    a = a < -87.5f ? -87.5f : a;
    a = a > 89 ? 89 : a;
    const float rounded = a * M_LOG2E_F + (PY_ROUNDER + 126), n = rounded - (PY_ROUNDER + 126);
    const float r = a - n * 0.693359375f + n * 2.12194440e-4f;
    const float high = ((r * (2.0f / 5040) + 2.0f / 720) * r + 2.0f / 120) * r + 2.0f / 24;
    return ((((high * r + 2.0f / 6) * r + 1) * r + 2) * r + 2) * as_float(as_uint(rounded) << 23);
}

// With a = m * 2^e and m near 1, the series of atanh((m - 1) / (m + 1)) converges quickly.
#define PY_LOG(T, name, TERMS)                                                     \
    INLINE T name(float a) {                                                       \
        const int e = (int)(as_uint(a) - as_uint(M_SQRT1_2_F)) >> 23;              \
        const T m = as_float(as_uint(a) - ((uint)e << 23)), s = (m - 1) / (m + 1); \
        T sum = 0;                                                                 \
        UNROLL for (int k = 2 * TERMS - 1; k > 0; k -= 2) sum = sum * (s * s) + (T)2 / k; \
        const float odd = a == 0 ? -INFINITY : a < 0 ? NAN : a;                    \
        return (a > 0) & (a < INFINITY) ? sum * s + e * (T)M_LN2 : odd;            \
    }
PY_LOG(float, py_log_float, 5) PY_LOG(double, py_wide_log, 7)

// In doubles, so that what should be a whole number is one.
INLINE float py_log2_float(float a) { return py_wide_log(a) * M_LOG2E; }
INLINE float py_log10_float(float a) { return py_wide_log(a) * M_LOG10E; }

INLINE float py_power_float(float a, float b) {
    const float size = py_fabs_float(a);
    double y = b * py_wide_log(size);
    y = y < -200 ? -200 : y;
    y = y > 200 ? 200 : y;
    const double rounded = y * M_LOG2E + PY_WIDE_ROUNDER;
    const double r = y - (rounded - PY_WIDE_ROUNDER) * M_LN2;
    double sum = 0, term = 1.0 / 362880;
    UNROLL for (int k = 9; k >= 0; term *= k--) sum = sum * r + term;
    const float power = sum * as_double((as_ulong(rounded) + 1023) << 52);
    const float result = (b == 0) | (size == 1) & (b == b) | (a == 1) ? 1 : power;
    const bool whole = py_floor_float(b) == b, odd = whole & (py_floor_float(b / 2) != b / 2);
    return (a < 0) & (a > -INFINITY) & !whole ? NAN : odd & (as_int(a) < 0) ? -result : result;
}

INLINE float py_hypot_float(float a, float b) {
    const bool endless = (py_fabs_float(a) == INFINITY) | (py_fabs_float(b) == INFINITY);
    return endless ? INFINITY : (float)py_sqrt_double((double)a * a + (double)b * b);
}

// The sine, so many quarter turns on. Pi / 2 is split so that its multiples are exact up to 2^29.
INLINE float py_turned_sine(float a, int quarters) {
    const double n = py_rint_double(a * M_2_PI);
    const double rest = a - n * 0x1.921fb4p0 - n * 0x1.4442d18469899p-24;
    const float r = py_fabs_double(rest) > 1 ? 0 : rest, q = r * r;
    const int turn = (int)(as_ulong(n + PY_WIDE_ROUNDER) & 3) + quarters;
    const float sine = r + r * q * (((q * (1.0f / 362880) - 1.0f / 5040) * q + 1.0f / 120) * q - 1.0f / 6);
    const float even = ((q * (-1.0f / 3628800) + 1.0f / 40320) * q - 1.0f / 720) * q + 1.0f / 24;
    const float size = turn & 1 ? (even * q - 0.5f) * q + 1 : sine;
    return turn & 2 ? -size : size;
}
INLINE float py_sin_float(float a) { return py_turned_sine(a, 0); }
INLINE float py_cos_float(float a) { return py_turned_sine(a, 1); }
#else
PY_SIMPLE(float, , ) PY_BUILT_IN(float)
#ifdef cl_khr_fp64
PY_SIMPLE(double, , )
#endif
#endif

PY_REAL(float)
#ifdef cl_khr_fp64
PY_BUILT_IN(double) PY_REAL(double)
#endif
