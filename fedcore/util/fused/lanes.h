/* Vectors of the processor's own width, and moving a group of samples into their lanes. */
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define GROUP 16 /* the Python side assumes no more than 16 */
#elif defined(__AVX__)
#define GROUP 8
#else
#define GROUP 4
#endif
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 25")
#define ROLLED _Pragma("GCC unroll 1")

typedef float group __attribute__((vector_size(4 * GROUP)));
typedef float loose __attribute__((vector_size(4 * GROUP), aligned(4), may_alias));
typedef int32_t masks __attribute__((vector_size(4 * GROUP)));

/* Transposes a square of vectors by interleaving its halves log2(GROUP) times. */
#define LOW4(a) a, a + GROUP, a + 1, a + 1 + GROUP
#if GROUP == 16
#define ZIP(a) LOW4(a), LOW4(a + 2), LOW4(a + 4), LOW4(a + 6)
#elif GROUP == 8
#define ZIP(a) LOW4(a), LOW4(a + 2)
#else
#define ZIP(a) LOW4(a)
#endif
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (masks){__VA_ARGS__})
#endif
INLINE void transpose(group rows[GROUP]) {
  UNROLL for (int pass = 0; pass < __builtin_ctz(GROUP); pass++) {
    group mixed[GROUP];
    UNROLL for (int k = 0; k < GROUP / 2; k++) {
      mixed[2 * k] = SHUFFLE(rows[k], rows[k + GROUP / 2], ZIP(0));
      mixed[2 * k + 1] = SHUFFLE(rows[k], rows[k + GROUP / 2], ZIP(GROUP / 2));
    }
    UNROLL for (int k = 0; k < GROUP; k++) rows[k] = mixed[k];
  }
}

/* Between `count` samples of `size` >= GROUP values and `size` vectors. Squares may overlap. */
INLINE void to_lanes(int size, int count, const float *samples, group *lanes) {
  for (int next = 0; next < size; next += GROUP) {
    const int at = next < size - GROUP ? next : size - GROUP;
    group square[GROUP];
    UNROLL for (int k = 0; k < GROUP; k++)
      memcpy(square + k, samples + (k < count ? k : 0) * size + at, sizeof(group));
    transpose(square);
    UNROLL for (int k = 0; k < GROUP; k++) lanes[at + k] = square[k];
  }
}

INLINE void from_lanes(int size, int count, const group *lanes, float *samples) {
  for (int next = 0; next < size; next += GROUP) {
    const int at = next < size - GROUP ? next : size - GROUP;
    group square[GROUP];
    UNROLL for (int k = 0; k < GROUP; k++) square[k] = lanes[at + k];
    transpose(square);
    UNROLL for (int k = 0; k < GROUP; k++)
      if (k < count) memcpy(samples + k * size + at, square + k, sizeof(group));
  }
}
