/* Fetches and normalises a batch of crops in one pass. Sizes and strides count values. */
#include <stdint.h>

void crops(int n, int height, int line, int stride, const uint8_t *restrict pixels,
           const int64_t *starts, const float *mean, const float *scale, float *restrict out) {
  for (int s = 0; s < n; s++) {
    if (s + 2 < n) /* shuffled images are rarely in the cache */
      for (int at = 0; at < height * stride; at += 64) __builtin_prefetch(pixels + starts[s + 2] + at);
    for (int y = 0; y < height; y++, out += line)
      for (int x = 0; x < line; x++)
        out[x] = (pixels[starts[s] + y * stride + x] - mean[x]) * scale[x];
  }
}
