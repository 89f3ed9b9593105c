// Adds up each label's area, and its x and y in two words each, since not every device has atomics
// of 64 bits. The row of label 0 gets the highest label that has no row of its own.
INLINE void PART(add)(volatile global uint *sum, ulong more) {
    const uint low = more, high = (more >> 32) + (atomic_add(sum, low) + low < low);
    if (high) atomic_add(sum + 1, high);
}

STAGE {
    const int width = WIDTH(labels), span = CPU ? width : 32;
    global const int *image = AT(labels, ITEM);
    global uint *sums = AT(out, ITEM);
    EACH(i, j) {
        global const int *row = image + j * width;
        const int end = MIN(i * span + span, width);
        for (int x = i * span; x < end;) {
            const int start = x, number = row[x];
            while (++x < end && row[x] == number) {}
            if (number >= HEIGHT(out)) atomic_max(sums, number);
            else if (number > 0) {
                const ulong length = x - start;
                atomic_add(sums + 5 * number, length);
                PART(add)(sums + 5 * number + 1, length * (start + x - 1) / 2);
                PART(add)(sums + 5 * number + 3, length * j);
            }
        }
        if (CPU) break;
    }
}
