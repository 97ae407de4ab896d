/* Dense layers of several small models. BLAS libraries run such narrow products at a fraction of
 * their speed. Each model has n samples, and `in` is at least GROUP. */
#include "lanes.h"

#define ROWS 5
#define VECTORS (GROUP < 16 ? 2 : 3)
#define OUTPUTS 10

/* A tile at an edge repeats work that fits, which needs no code of its own. */
INLINE int64_t at_most(int64_t value, int64_t limit) { return value < limit ? value : limit; }

/* out[r][c] = sum over k of a[r * down + k * along] * b[k][c] */
static void product(int rows, int columns, int depth, const float *a, int64_t down, int64_t along,
                    const float *b, float *out) {
  for (int column = 0; column < columns; column += VECTORS * GROUP)
    for (int row = 0; row < rows; row += ROWS) {
      group sums[ROWS][VECTORS] = {0}, line[VECTORS];
      int64_t r[ROWS], c[VECTORS];
      UNROLL for (int i = 0; i < ROWS; i++) r[i] = at_most(row + i, rows - 1);
      UNROLL for (int j = 0; j < VECTORS; j++) c[j] = at_most(column + j * GROUP, columns - GROUP);
      for (int64_t k = 0; k < depth; k++) {
        UNROLL for (int j = 0; j < VECTORS; j++) line[j] = *(const loose *)(b + k * columns + c[j]);
        UNROLL for (int i = 0; i < ROWS; i++)
          UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] += a[r[i] * down + k * along] * line[j];
      }
      UNROLL for (int i = 0; i < ROWS; i++)
        UNROLL for (int j = 0; j < VECTORS; j++) *(loose *)(out + r[i] * columns + c[j]) = sums[i][j];
    }
}

/* `lanes` is aligned scratch space for in + out vectors. */
void dense_forward(int models, int n, int in, int out, const float *inputs, const float *weight,
                   const float *bias, float *outputs, group *lanes) {
  group *results = lanes + in;
  for (int64_t m = 0; m < models; m++, weight += (int64_t)out * in, bias += out)
    for (int first = 0; first < n; first += GROUP) {
      const int count = at_most(n - first, GROUP);
      to_lanes(in, count, inputs + (m * n + first) * in, lanes);
      for (int next = 0; next < out; next += OUTPUTS) {
        group sums[OUTPUTS] = {0};
        int64_t o[OUTPUTS];
        UNROLL for (int i = 0; i < OUTPUTS; i++) o[i] = at_most(next + i, out - 1);
        for (int k = 0; k < in; k++)
          UNROLL for (int i = 0; i < OUTPUTS; i++) sums[i] += lanes[k] * weight[o[i] * in + k];
        UNROLL for (int i = 0; i < OUTPUTS; i++) results[o[i]] = sums[i] + bias[o[i]];
      }
      float *to = outputs + (m * n + first) * out;
      if (out >= GROUP) from_lanes(out, count, results, to);
      else
        for (int s = 0; s < count; s++)
          for (int o = 0; o < out; o++) to[s * out + o] = results[o][s];
    }
}

void dense_backward(int models, int n, int in, int out, const float *inputs, const float *weight,
                    const float *grad, float *weight_grad, float *bias_grad, float *input_grad) {
  for (int64_t m = 0; m < models; m++, grad += (int64_t)n * out, bias_grad += out) {
    product(out, in, n, grad, 1, out, inputs + m * n * in, weight_grad + m * out * in);
    if (input_grad) product(n, in, out, grad, out, 1, weight + m * out * in, input_grad + m * n * in);
    memset(bias_grad, 0, out * sizeof(float));
    for (int64_t s = 0; s < n; s++)
      for (int o = 0; o < out; o++) bias_grad[o] += grad[s * out + o];
  }
}
