// Each team counts its piece of the image in local memory, and adds that to the item's counts.
// More bins than that holds are counted in place: on a CPU by one thread, which needs no atomics.
STAGE {
    const int bins = WIDTH(out), step = stride, pixels = PLANE(image) * image_layout.z / step;
    const int piece = get_group_id(0) + get_group_id(1);
    const int pieces = CPU && !HELD_BINS ? 1 : get_num_groups(0) * get_num_groups(1);
    const int length = (pixels - 1) / pieces + 1, start = MIN((long)piece * length, pixels);
    global const TYPE(image) *from = AT(image, ITEM) + (long)start * step;
    global int *all = AT(out, ITEM);
    FIND_TABLE;
#if HELD_BINS
    local int counts[HELD_BINS];
    SHARE(bin, bins) counts[bin] = 0;
    SYNC;
#else
    global int *counts = all;
#endif
    SHARE(i, MIN(length, pixels - start)) {
        const TYPE(image) pixel = from[(long)i * step];
        const int bin = BIN;
        if (bin >= bins) continue;
        if (CPU) counts[bin]++;
        else atomic_inc(counts + bin);
    }
#if HELD_BINS
    SYNC;
    SHARE(bin, bins) if (counts[bin]) atomic_add(all + bin, counts[bin]);
#endif
}
