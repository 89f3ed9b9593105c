// The steps of labelling, of which each stage defines one. forest.cl explains the nodes.
#if defined(JOIN_RUNS)
// Joins a word's runs to those that they touch on the left and in the row above.
STAGE {
    global const uint *mask = AT(bits, ITEM);
    const trees forest = AT(out, ITEM);
    const int words = WIDTH(bits);
    EACH(i, j) {
        const int at = j * words + i, up = at - words;
        const uint word = mask[at];
        if (!word) continue;
        const uint before = i ? mask[at - 1] : 0, over = j ? mask[up] : 0;
        const uint corner = i && j ? mask[up - 1] : 0;
        // Where both rows go on from the word before, that word's thread joins them.
        const uint both = word & over, joined = (before & corner) >> 31;
        EACH_BIT(bit, RUN_STARTS(both) - (both & joined))
            unite(forest, run_at(at, word, bit), run_at(up, over, bit));
        if (word & before >> 31) unite(forest, 16 * at, run_at(at - 1, before, 31));
        if (diagonal == 0 || !j) continue;
        const uint bare = word & ~over, next = i + 1 < words ? mask[up + 1] : 0;
        EACH_BIT(bit, bare & over << 1 & ~(word << 1))
            unite(forest, run_at(at, word, bit), run_at(up, over, bit - 1));
        EACH_BIT(bit, bare & over >> 1 & ~(word >> 1))
            unite(forest, run_at(at, word, bit), run_at(up, over, bit + 1));
        if (bare & corner >> 31) unite(forest, 16 * at, run_at(up - 1, corner, 31));
        if (bare >> 31 & next) unite(forest, run_at(at, word, 31), 16 * (up + 1));
    }
}

#elif defined(FIND_ROOTS)
// For each word: which of its nodes are roots, and how many roots its row has before it. One more
// entry holds the row's total. The forest's paths are cut short, which changes no root.
STAGE {
    const int words = WIDTH(bits), teams = get_num_groups(0) * get_num_groups(1);
    const trees nodes = (trees)AT(forest, ITEM);
    for (int j = get_group_id(0) + get_group_id(1); j < HEIGHT(bits); j += teams) {
        global const uint *mask = AT(bits, ITEM);
        global uint *row = AT(out, ITEM) + 2 * j * (words + 1);
        SHARE(i, words) {
            uint found = 0;
            EACH_BIT(bit, RUN_STARTS(mask[j * words + i])) {
                const int node = 16 * (j * words + i) + bit / 2, root = root_of(nodes, node);
                if (root != node) POKE(nodes + node, node - root);
                found |= (root == node) << bit / 2;
            }
            row[2 * i] = found;
        }
#if !CPU
        barrier(CLK_GLOBAL_MEM_FENCE);
#endif
        if (MEMBER) continue;
        uint count = 0;
        for (int i = 0; i < words; i++) {
            row[2 * i + 1] = count;
            count += SET_BITS(row[2 * i]);
        }
        row[2 * words + 1] = count;
    }
}

#elif defined(ADD_ROWS)
// How many roots lie above each row. Each member of the team takes a band of rows.
STAGE {
    local int bands[TEAM];
    const int rows = WIDTH(out), band = (rows + TEAM - 1) / TEAM;
    const int top = MEMBER * band, end = MIN(top + band, rows);
    global const uint *totals = AT(roots, ITEM) + PLANE(roots) - 1;
    global int *to = AT(out, ITEM);
    int count = 0;
    for (int j = top; j < end; j++) count += totals[j * PLANE(roots)];
    bands[MEMBER] = count;
    SYNC;
    count = 0;
    for (int n = 0; n < MEMBER; n++) count += bands[n];
    for (int j = top; j < end; j++) {
        to[j] = count;
        count += totals[j * PLANE(roots)];
    }
}

#else
// A node's label is one more than the number of roots before its own.
INLINE int PART(label)(
    int node, global const int *forest, global const uint *roots, global const int *above, uint words
) {
    for (int back; (back = forest[node]);) node -= back;
    const uint at = node / 16, row = at / words;
    global const uint *entry = roots + 2 * (at + row);
    return above[row] + entry[1] + SET_BITS(entry[0] << (31 - node % 16));
}

STAGE {
    const int words = WIDTH(bits), width = WIDTH(out);
    global const uint *mask = AT(bits, ITEM), *found = AT(roots, ITEM);
    global const int *nodes = AT(forest, ITEM), *rows = AT(above, ITEM);
    global int *to = AT(out, ITEM);
#if CPU
    const int j = get_global_id(1);
    to += (long)j * width;
    for (int i = 0; i < width; i++) to[i] = 0;
    for (int at = j * words; at < (j + 1) * words; at++, to += 32) {
        // A graph's first launch is on whatever lies in its buffers.
        const uint word = mask[at] & ~0u >> MAX(32 * (at + 1 - j * words) - width, 0);
        EACH_BIT(bit, RUN_STARTS(word)) {
            const int number = PART(label)(16 * at + bit / 2, nodes, found, rows, words);
            for (uint rest = word >> bit, i = bit; rest & 1; rest >>= 1) to[i++] = number;
        }
    }
#else
    EACH(i, j) {
        const int at = j * words + i / 32, bit = i % 32;
        const uint word = mask[at];
        to[j * width + i] =
            word >> bit & 1 ? PART(label)(run_at(at, word, bit), nodes, found, rows, words) : 0;
    }
#endif
}
#endif
