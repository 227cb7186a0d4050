// The inner loops of the tuned path in AVX2. The interface is that of portable.h.
#pragma once

#include <cpuid.h>
#include <immintrin.h>

#include "portable.h"

// Only these functions use AVX2, so the library loads on any x86-64 processor.
#define AVX2 __attribute__((target("avx2,f16c")))

class Avx2 {
 public:
  static bool supported() { return __builtin_cpu_supports("avx2") && has_f16c(); }

  // Each Philox word sits in the low half of a 64-bit lane, where the widening multiply reads it.
  // The high halves hold junk that nothing looks at, which saves masking and blending.
  AVX2 static void draw(u64* keep, u64 tiles, u64 seed, u64 position, u32 threshold) {
    __m256i key0[kRounds], key1[kRounds];
    for (u32 round = 0; round < kRounds; ++round) {
      key0[round] = splat(u32(seed) + round * kKeyStep0);
      key1[round] = splat(u32(seed >> 32) + round * kKeyStep1);
    }
    const __m256i multiplier0 = splat(kMultiplier0), multiplier1 = splat(kMultiplier1);
    const __m256i limit = splat(threshold);

    for (u64 tile = 0; tile < tiles; ++tile, position += kTile) {
      const __m256i low = splat(u32(position / 4)), high = splat(u32(position / 4 >> 32));
      __m256i c0[kChains], c1[kChains], c2[kChains], c3[kChains];
      for (int i = 0; i < kChains; ++i) {
        // Lanes are in the order that `keep_bits` undoes.
        c0[i] = _mm256_add_epi32(low, _mm256_setr_epi64x(4 * i, 4 * i + 2, 4 * i + 1, 4 * i + 3));
        c1[i] = high;
        c2[i] = c3[i] = _mm256_setzero_si256();
      }
#pragma GCC unroll 10
      for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 4
        for (int i = 0; i < kChains; ++i) {
          const __m256i a = _mm256_mul_epu32(c0[i], multiplier0);
          const __m256i b = _mm256_mul_epu32(c2[i], multiplier1);
          c0[i] = high_half(b) ^ (c1[i] ^ key0[round]);
          c1[i] = b;
          c2[i] = high_half(a) ^ (c3[i] ^ key1[round]);
          c3[i] = a;
        }
      }
      u64 bits = 0;
      for (int i = 0; i < kChains; ++i) {
        bits |= keep_bits(c0[i], c1[i], c2[i], c3[i], limit) << 16 * i;
      }
      keep[tile] = bits;
    }
  }

  // x86 multiplies a NaN into the same NaN made quiet, as `scale_or_drop` asks. The one case
  // that differs, infinity times zero, goes to the portable loop.
  template <class Format>
  AVX2 static void apply(const BitsOf<Format>* x, BitsOf<Format>* y, const u8* mask, u64 bytes,
                         double scale) {
    if (scale == 0) return Portable::apply<Format>(x, y, mask, bytes, scale);
    for (u64 byte = 0; byte < bytes; ++byte, x += 8, y += 8) {
      apply_byte(Format{}, x, y, _mm256_set1_epi8(char(mask[byte])), scale);
    }
  }

 private:
  // Independent vectors of four blocks each, in flight together to hide the multiplier's latency.
  static constexpr int kChains = kTile / 16;

  static bool has_f16c() {
    u32 eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  }

  AVX2 static __m256i splat(u32 value) { return _mm256_set1_epi32(int(value)); }
  AVX2 static __m256i high_half(__m256i lanes) { return _mm256_srli_epi64(lanes, 32); }

  AVX2 static u64 at_least(__m256i words, __m256i limit) {
    const __m256i passes = _mm256_cmpeq_epi32(_mm256_max_epu32(words, limit), words);
    return u32(_mm256_movemask_ps(_mm256_castsi256_ps(passes)));
  }

  // Sixteen decisions in stream order, from lanes that hold blocks 0, 2, 1 and 3.
  AVX2 static u64 keep_bits(__m256i c0, __m256i c1, __m256i c2, __m256i c3, __m256i limit) {
    const __m256i first = _mm256_unpacklo_epi64(_mm256_unpacklo_epi32(c0, c1),
                                                _mm256_unpacklo_epi32(c2, c3));
    const __m256i second = _mm256_unpacklo_epi64(_mm256_unpackhi_epi32(c0, c1),
                                                 _mm256_unpackhi_epi32(c2, c3));
    return at_least(first, limit) | at_least(second, limit) << 8;
  }

  // In what follows, `keep` is one mask byte, repeated.
  AVX2 static __m256 scale_kept(__m256 x, __m256i keep, double scale) {
    const __m256i bit = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
    const __m256 kept = _mm256_castsi256_ps(_mm256_cmpeq_epi32(keep & bit, bit));
    return _mm256_and_ps(_mm256_mul_ps(x, _mm256_set1_ps(float(scale))), kept);
  }

  AVX2 static void apply_byte(Float32, const u32* x, u32* y, __m256i keep, double scale) {
    const __m256 wide = _mm256_loadu_ps(reinterpret_cast<const float*>(x));
    _mm256_storeu_ps(reinterpret_cast<float*>(y), scale_kept(wide, keep, scale));
  }

  AVX2 static void apply_byte(Float64, const u64* x, u64* y, __m256i keep, double scale) {
    for (int i = 0; i < 8; i += 4) {
      const __m256i bit = _mm256_setr_epi64x(1 << i, 2 << i, 4 << i, 8 << i);
      const __m256d kept = _mm256_castsi256_pd(_mm256_cmpeq_epi64(keep & bit, bit));
      const __m256d wide = _mm256_loadu_pd(reinterpret_cast<const double*>(x + i));
      const __m256d product = _mm256_mul_pd(wide, _mm256_set1_pd(scale));
      _mm256_storeu_pd(reinterpret_cast<double*>(y + i), _mm256_and_pd(product, kept));
    }
  }

  AVX2 static void apply_byte(Float16, const u16* x, u16* y, __m256i keep, double scale) {
    const __m256 product = scale_kept(_mm256_cvtph_ps(load_halves(x)), keep, scale);
    store_halves(y, _mm256_cvtps_ph(product, _MM_FROUND_TO_NEAREST_INT));
  }

  AVX2 static void apply_byte(BFloat16, const u16* x, u16* y, __m256i keep, double scale) {
    const __m256i wide = _mm256_slli_epi32(_mm256_cvtepu16_epi32(load_halves(x)), 16);
    const __m256i product = _mm256_castps_si256(scale_kept(_mm256_castsi256_ps(wide), keep, scale));
    // `shift_and_round` by 16. A NaN's low bits are still zero, so nothing carries into it.
    const __m256i odd = _mm256_srli_epi32(product, 16) & splat(1);
    const __m256i sum = _mm256_add_epi32(product, _mm256_add_epi32(odd, splat(0x7FFF)));
    const __m256i rounded = _mm256_srli_epi32(sum, 16);
    store_halves(y, _mm_packus_epi32(_mm256_castsi256_si128(rounded),
                                     _mm256_extracti128_si256(rounded, 1)));
  }

  AVX2 static __m128i load_halves(const u16* x) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(x));
  }

  AVX2 static void store_halves(u16* y, __m128i halves) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(y), halves);
  }
};

#undef AVX2
