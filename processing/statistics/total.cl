// Adds up an item's records of 16 floats.
STAGE {
    local float16 scratch[TEAM];
    global const float *records = AT(parts, ITEM);
    const int count = PLANE(parts) * parts_layout.z / 16;
    float16 sum = 0.0f;
    // In runs, so that a large frame's sum keeps its precision.
    SHARE(run, (count + 15) / 16) {
        float16 part = 0.0f;
        for (int i = 16 * run; i < MIN(16 * run + 16, count); i++) part += vload16(i, records);
        sum += part;
    }
    sum = TEAM_SUM(sum, scratch);
    if (MEMBER == 0) vstore16(sum, 0, AT(out, ITEM));
}
