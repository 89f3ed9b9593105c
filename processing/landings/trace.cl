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
    const float before = s.split - s.from, after = s.to - s.split;
    return step_height(sums, s) * ROOT(before * after / (before + after));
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
        const int from = MAX(s.split - third * early, s.from);
        const int to = MIN(s.split + third * late, s.to);
        const float above = MEAN(from, from + early) - low, below = high - MEAN(to - late, to);
        holds &= above < 0.55f * step || above < 2.5f * noise / ROOT((float)early);
        holds &= below < 0.55f * step || below < 2.5f * noise / ROOT((float)late);
    }
    const float missing = step - MEAN(s.split, s.split + late) + MEAN(s.split - early, s.split);
    const float doubt = noise * ROOT(1.0f / early + 1.0f / late);
    return holds && (missing < 0.45f * step || missing < 2.5f * doubt);
}

// Whether the step stands out of the trace's own noise, and the trace never falls back far.
// Neighbours that land only add to it, whereas something that moves about makes it wander.
INLINE bool rests(local const float *sums, Step s, float noise) {
    float highest = -INFINITY, fall = 0.0f;
    for (int t = s.from; t + BLOCK <= s.to; t++) {
        const float level = MEAN(t, t + BLOCK);
        highest = MAX(highest, level), fall = MAX(fall, highest - level);
    }
    // The extremes of noise alone lie about two of its deviations apart.
    return fall < MAX(0.35f * step_height(sums, s) + 1.5f * noise, 3.0f * noise)
           && step_clarity(sums, s) > 3.7f * noise;
}

// Another particle's step in the time before or after this one, or none: then its split is 0.
INLINE Step other_step(local const float *sums, Step own, bool later, float noise) {
    const int from = later ? own.split + RISE : own.from;
    const int to = later ? own.to : own.split - RISE + 1;
    // Both are held to two blocks on their far side, so that a passer-by is no such step.
    const int earliest = from + (later ? RISE : 2 * BLOCK);
    const int latest = to - (later ? 2 * BLOCK : RISE);
    if (earliest > latest) return (Step){0, 0, 0};
    const Step other = best_step(sums, from, earliest, latest, to);
    const bool real = step_clarity(sums, other) > 4.5f * noise && is_step(sums, other, noise)
                      && step_height(sums, other) > 0.2f * step_height(sums, own);
    return real ? other : (Step){0, 0, 0};
}

// Whether these steps, of which the first must be there, fit the trace better than a straight line.
// Any slow swell can be cut into steps.
INLINE bool beat_a_ramp(local const float *sums, const Step *steps) {
    const int count = steps[0].to, split = steps[0].split;
    const int cuts[5] = {0, steps[1].split, split, steps[2].split ? steps[2].split : count, count};
    float stairs = 0.0f, tilt = 0.0f;
    for (int n = 0; n < 4; n++) {
        const float level = MEAN(cuts[n], cuts[n + 1]) - MEAN(0, count);
        stairs += (cuts[n + 1] - cuts[n]) * level * level;
    }
    for (int t = 0; t < count; t++) tilt += (t - 0.5f * (count - 1)) * (sums[t + 1] - sums[t]);
    return stairs > tilt * tilt * 12.0f / (count * (count * count - 1));
}
#undef MEAN
