// Counts every stride-th pixel into LEVELS bins from zero to full scale.
STAGE {
    local int counts[LEVELS];
    global const TYPE(frames) *frame = AT(frames, ITEM);
    SHARE(level, LEVELS) counts[level] = 0;
    SYNC;
    SHARE(i, PLANE(frames) / (int)stride) {
        const float level = frame[i * (int)stride] * ((LEVELS - 1) / full_scale) + 0.5f;
        atomic_inc(counts + (int)CLAMP(level, 0.0f, LEVELS - 1.0f));
    }
    SYNC;
    SHARE(level, LEVELS) AT(out, ITEM)[level] = counts[level];
}
