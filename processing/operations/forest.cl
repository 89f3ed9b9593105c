// Connected components as a forest that many threads grow at once. A mask is words of 32 pixels.
// Each run of pixels in a word is a node, numbered in reading order, which holds how far back its
// parent is. A root holds 0. So a component's root is its first run, whatever the order of joining.

// Any ancestor serves as a parent, so a stale read or a lost write does no harm, as long as it is
// of a whole word. Portable code gets that promise only from atomics, which are slower.
#ifdef __SPIR__
#define PEEK(p) atomic_or(p, 0)
#define POKE(p, value) atomic_xchg(p, value)
#else
#define PEEK(p) (*(p))
#define POKE(p, value) (*(p) = (value))
#endif
typedef volatile global int *trees;

#if CPU && defined(__clang__) && !defined(__SPIR__)
#define LEADING(word) __builtin_clz(word)
#define SET_BITS(word) __builtin_popcount(word)
#else
#define LEADING(word) clz(word)
#define SET_BITS(word) popcount(word)
#endif
#define RUN_STARTS(word) ((word) & ~((word) << 1))
#define EACH_BIT(bit, word) \
    for (uint left = (word), bit; left && (bit = 31 - LEADING(left & -left), 1); left &= left - 1)

// The run that holds a bit of the word at a place. Two runs start at least two bits apart.
INLINE int run_at(int place, uint word, uint bit) {
    return 16 * place + (31 - LEADING(RUN_STARTS(word) & ~0u >> (31 - bit))) / 2;
}

// Halves the path on its way.
INLINE int root_of(trees forest, int node) {
    for (int back; (back = PEEK(forest + node)); node -= back) {
        const int further = PEEK(forest + node - back);
        if (!further) return node - back;
        back += further;
        POKE(forest + node, back);
    }
    return node;
}

INLINE void unite(trees forest, int a, int b) {
    while ((a = root_of(forest, a)) != (b = root_of(forest, b)))
        if (!atomic_cmpxchg(forest + MAX(a, b), 0, MAX(a, b) - MIN(a, b))) return;
}
