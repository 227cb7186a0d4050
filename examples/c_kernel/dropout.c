/* Dropout on contiguous floats, with a mask of one byte an element. */
#include <stddef.h>
#include <stdint.h>

static uint64_t mix(uint64_t z) { /* SplitMix64's finaliser. */
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9u;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBu;
    return z ^ (z >> 31);
}

static uint64_t state;

void dropout_seed(uint64_t seed) { state = mix(seed); }

static float scale_for(double p) { return p < 1 ? (float)(1 / (1 - p)) : 0; }

void dropout_forward(const float *x, float *y, uint8_t *mask, size_t n, double p) {
    const uint64_t threshold = (uint64_t)(p * 4294967296.0);
    const float scale = scale_for(p);
    for (size_t i = 0; i < n; i++) {
        mask[i] = mix(state += 0x9E3779B97F4A7C15u) >> 32 >= threshold;
        y[i] = x[i] * scale * mask[i];
    }
}

void dropout_backward(const float *dy, float *dx, const uint8_t *mask, size_t n, double p) {
    const float scale = scale_for(p);
    for (size_t i = 0; i < n; i++) dx[i] = dy[i] * scale * mask[i];
}
