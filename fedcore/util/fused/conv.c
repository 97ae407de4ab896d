/* A 5x5 convolution, ReLU and 2x2 max-pool in one pass, and its gradients.
 *
 * The forward pass puts one image in each vector lane, so no lane idles however few the channels,
 * and pooling is a comparison between registers. The backward pass visits only the pool's winners
 * that the ReLU let through: at most a quarter of a dense convolution's work. Images are
 * channels-last, so the 5 * C values under one row of the kernel are contiguous.
 *
 * The sizes C (channels), S (side) and O (output channels) are constants at each call site, so
 * the compiler unrolls the loops and keeps the sums in registers.
 */
#include "lanes.h"

#define LANES 8 /* of the backward pass */
#define K 5
#define DEAD 4 /* in place of a winner's corner, 0 to 3, where the ReLU gave 0 */
#define MAX_IMAGE (32 * 32 * 3)
#define MAX_POOLED (14 * 14)
#define MAX_OUT 16

typedef uint8_t bytes __attribute__((vector_size(GROUP)));
typedef float floats __attribute__((vector_size(4 * LANES)));

INLINE floats load(const float *from) {
  floats value;
  memcpy(&value, from, sizeof value);
  return value;
}

INLINE masks pick(masks mask, masks yes, masks no) { return (mask & yes) | (~mask & no); }

/* Where the weight [o][c][i][j] of PyTorch's layout is. */
INLINE int weight_at(int C, int o, int c, int i, int j) { return ((o * C + c) * K + i) * K + j; }

/* As in PyTorch, the first of equal values wins and NaN spreads. */
INLINE group pool(const group corners[4], uint8_t *winners) {
  group best = corners[0];
  masks corner = {0}, zero = {0};
  UNROLL for (int k = 1; k < 4; k++) {
    masks wins = (corners[k] > best) | (corners[k] != corners[k]);
    best = (group)pick(wins, (masks)corners[k], (masks)best);
    corner = pick(wins, zero + k, corner);
  }
  masks dead = best <= (group)zero;
  bytes packed = __builtin_convertvector(pick(dead, zero + DEAD, corner), bytes);
  memcpy(winners, &packed, GROUP);
  return (group)(~dead & (masks)best);
}

/* `winners` is (groups of images, P, P, O, GROUP). */
INLINE void forward(int C, int S, int O, int n, const float *images, const float *weight,
                    const float *bias, float *out, uint8_t *winners) {
  /* One pool window of as many output channels as the registers hold. */
  const int P = (S - K + 1) / 2, block = GROUP < 16 ? 2 : O % 4 ? 3 : 4;
  group pixels[MAX_IMAGE], pooled[MAX_POOLED * 6];
  for (int64_t first = 0; first < n; first += GROUP) {
    const int count = n - first < GROUP ? n - first : GROUP;
    to_lanes(S * S * C, count, images + first * S * S * C, pixels);
    for (int p = 0; p < P * P; p++)
      ROLLED for (int o = 0; o < O; o += block) {
        const group *origin = pixels + 2 * (p / P * S + p % P) * C;
        group sums[4][4];
        UNROLL for (int t = 0; t < 4 * block; t++) sums[t / 4][t % 4] = bias[o + t / 4] - (group){0};
        ROLLED for (int c = 0; c < C; c++)
          ROLLED for (int i = 0; i < K; i++)
            UNROLL for (int j = 0; j < K; j++)
              UNROLL for (int t = 0; t < 4 * block; t++)
                sums[t / 4][t % 4] += origin[((i + t % 4 / 2) * S + j + t % 2) * C + c] *
                                      weight[weight_at(C, o + t / 4, c, i, j)];
        UNROLL for (int b = 0; b < block; b++) {
          const int at = p * O + o + b;
          pooled[at] = pool(sums[b], winners + first * P * P * O + at * GROUP);
        }
      }
    from_lanes(P * P * O, count, pooled, out + first * P * P * O);
  }
}

/* One output channel's live gradients, and the pixel at which each one's patch starts. */
INLINE int gather(int S, int O, const float *grad, const uint8_t *winners, float *values,
                  int *pixels) {
  const int P = (S - K + 1) / 2;
  const int offsets[] = {0, 1, S, S + 1, 0};
  int count = 0;
  for (int y = 0; y < P; y++) {
    UNROLL for (int x = 0; x < P; x++) {
      const int corner = winners[(y * P + x) * O * GROUP];
      values[count] = grad[(y * P + x) * O];
      pixels[count] = 2 * (y * S + x) + offsets[corner];
      count += corner != DEAD;
    }
  }
  return count;
}

INLINE void backward(int C, int S, int O, int n, const float *images, const float *weight,
                     const float *grad, const uint8_t *winners, float *weight_grad,
                     float *bias_grad, float *image_grad) {
  const int P = (S - K + 1) / 2, row = (K * C + LANES - 1) / LANES, span = row > 1 ? 2 : 1;
  floats totals[MAX_OUT][K][4] = {0}, taps[MAX_OUT][K * K] = {0}, spread[32 * 32];
  float image[MAX_IMAGE + LANES] = {0}; /* a row's last vector may read past the image */
  float values[MAX_POOLED];
  int pixels[MAX_POOLED];
  for (int o = 0; o < O; o++) {
    bias_grad[o] = 0;
    for (int c = 0; c < C; c++)
      for (int t = 0; t < K * K; t++) taps[o][t][c] = weight[weight_at(C, o, c, 0, t)];
  }
  for (int64_t s = 0; s < n; s++) {
    memcpy(image, images + s * S * S * C, S * S * C * sizeof(float));
    if (image_grad) memset(spread, 0, S * S * sizeof(floats));
    for (int o = 0; o < O; o++) {
      const uint8_t *own = winners + (s / GROUP * P * P * O + o) * GROUP + s % GROUP;
      const int count = gather(S, O, grad + s * P * P * O + o, own, values, pixels);
      for (int first = 0; first < row; first += span) { /* as many sums as fit in registers */
        floats sums[K * 2] = {0};
        float total = 0;
        for (int e = 0; e < count; e++) {
          const float *patch = image + pixels[e] * C + first * LANES;
          total += values[e];
          UNROLL for (int t = 0; t < K * span; t++)
            sums[t] += values[e] * load(patch + t / span * S * C + t % span * LANES);
        }
        UNROLL for (int t = 0; t < K * span; t++) totals[o][t / span][first + t % span] += sums[t];
        if (!first) bias_grad[o] += total;
      }
      if (image_grad) /* a vector for each pixel, so that overlapping patches stay aligned */
        for (int i = 0; i < K; i++) {
          floats line[K];
          UNROLL for (int j = 0; j < K; j++) line[j] = taps[o][i * K + j];
          for (int e = 0; e < count; e++) {
            floats *patch = spread + pixels[e] + i * S;
            const float value = values[e];
            UNROLL for (int j = 0; j < K; j++) patch[j] += value * line[j];
          }
        }
    }
    if (image_grad)
      for (int p = 0; p < S * S; p++)
        memcpy(image_grad + (s * S * S + p) * C, spread + p, C * sizeof(float));
  }
  for (int o = 0; o < O; o++)
    for (int i = 0; i < K; i++)
      for (int t = 0; t < K * C; t++)
        weight_grad[weight_at(C, o, t % C, i, t / C)] = totals[o][i][t / LANES][t % LANES];
}

/* Each of `models` models has its own weights, the next n images and winners for `room` images. */
#define EXPORT(C, S, O)                                                                          \
  void forward_##C##_##S##_##O(int models, int n, int room, const float *images,                 \
                               const float *weight, const float *bias, float *out,               \
                               uint8_t *winners) {                                               \
    const int in = S * S * C, pooled = (S / 2 - 2) * (S / 2 - 2) * O, taps = O * C * K * K;      \
    for (int64_t m = 0; m < models; m++)                                                         \
      forward(C, S, O, n, images + m * n * in, weight + m * taps, bias + m * O,                  \
              out + m * n * pooled, winners + m * room * pooled);                                \
  }                                                                                              \
  void backward_##C##_##S##_##O(int models, int n, int room, const float *images,                \
                                const float *weight, const float *grad, const uint8_t *winners,  \
                                float *weight_grad, float *bias_grad, float *image_grad) {       \
    const int in = S * S * C, pooled = (S / 2 - 2) * (S / 2 - 2) * O, taps = O * C * K * K;      \
    for (int64_t m = 0; m < models; m++)                                                         \
      backward(C, S, O, n, images + m * n * in, weight + m * taps, grad + m * n * pooled,        \
               winners + m * room * pooled, weight_grad + m * taps, bias_grad + m * O,           \
               image_grad ? image_grad + m * n * in : NULL);                                     \
  }

EXPORT(1, 32, 6)
EXPORT(3, 32, 6)
EXPORT(6, 14, 16)
