// Reads a spot's brightness over time, which is given as running sums, for measure.cl.
#define MEAN(from, to) ((sums[to] - sums[from]) / MAX((to) - (from), 1))
#define RISE 3  // Frames that a particle may take to settle.

// A step at frame `split`, between the frames `from` and `to`.
typedef struct { int from, split, to; } Step;

INLINE float step_height(local const float *sums, Step s) {
    return MEAN(s.split, s.to) - MEAN(s.from, s.split);
}

// Its height over the deviation that noise of 1 in each frame would give it.
INLINE float step_clarity(local const float *sums, Step s) {
    return step_height(sums, s) * ROOT((float)(s.split - s.from) * (s.to - s.split) / (s.to - s.from));
}

INLINE Step best_step(local const float *sums, int from, int earliest, int latest, int to) {
    Step best = {from, earliest, to};
    float clearest = -INFINITY;
    for (int split = earliest; split <= latest; split++) {
        const float clarity = step_clarity(sums, (Step){from, split, to});
        if (clarity > clearest) clearest = clarity, best.split = split;
    }
    return best;
}

// A passer-by, a slow swell and a flicker all fall short of a step in some third of the time before
// or after it, by more than noise explains.
INLINE bool is_step(local const float *sums, Step s, float noise) {
    const float low = MEAN(s.from, s.split), high = MEAN(s.split, s.to), step = high - low;
    const int early = MAX((s.split - s.from) / 3, 1), late = MAX((s.to - s.split) / 3, 1);
    bool holds = step > 0.0f;
    for (int third = 1; third <= 3; third++) {
        const int from = MAX(s.split - third * early, s.from), to = MIN(s.split + third * late, s.to);
        const float above = MEAN(from, from + early) - low, below = high - MEAN(to - late, to);
        holds &= above < 0.55f * step || above < 2.5f * noise / ROOT((float)early);
        holds &= below < 0.55f * step || below < 2.5f * noise / ROOT((float)late);
    }
    const float missing = step - MEAN(s.split, s.split + late) + MEAN(s.split - early, s.split);
    return holds && (missing < 0.45f * step || missing < 2.5f * noise * ROOT(1.0f / early + 1.0f / late));
}

// Another particle's step in the time before or after this one, or none: then its split is 0.
INLINE Step other_step(local const float *sums, Step own, bool later, float noise) {
    const int from = later ? own.split + RISE : own.from, to = later ? own.to : own.split - RISE + 1;
    // Both are held to two blocks on their far side, so that a passer-by is no such step.
    const int earliest = from + (later ? RISE : 2 * BLOCK), latest = to - (later ? 2 * BLOCK : RISE);
    if (earliest > latest) return (Step){0, 0, 0};
    const Step other = best_step(sums, from, earliest, latest, to);
    const bool real = step_clarity(sums, other) > 6.0f * noise && is_step(sums, other, noise)
                      && step_height(sums, other) > 0.2f * step_height(sums, own);
    return real ? other : (Step){0, 0, 0};
}
#undef MEAN
