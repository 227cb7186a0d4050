// The inner loops of the tuned path in AVX2. The interface is that of portable.h.
#pragma once

#include <cpuid.h>
#include <immintrin.h>

#include "portable.h"

// Only these functions use AVX2, so the library loads on any x86-64 processor.
#define AVX2 __attribute__((target("avx2,f16c")))
#define AVX2_INLINE AVX2 __attribute__((always_inline))

class Avx2 {
 public:
  static bool supported() { return __builtin_cpu_supports("avx2") && has_f16c(); }

  AVX2 static void draw(u64* keep, u64 tiles, u64 seed, u64 position, u32 threshold) {
    __m256i key0[kRounds], key1[kRounds], k0 = splat(u32(seed)), k1 = splat(u32(seed >> 32));
    for (int round = 0; round < kRounds; ++round) {
      key0[round] = k0;
      key1[round] = k1;
      k0 = _mm256_add_epi32(k0, splat(kKeyStep0));
      k1 = _mm256_add_epi32(k1, splat(kKeyStep1));
    }
    for (u64 tile = 0; tile < tiles; tile += 2, position += 2 * kTile) {
      const Blocks first = counters_at(position), third = counters_at(position + kTile);
      Blocks chain[kChains] = {first, following(first), third, following(third)};
#pragma GCC unroll 10
      for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 4
        for (int i = 0; i < kChains; ++i) chain[i] = mix(chain[i], key0[round], key1[round]);
      }
      keep[tile] = keep_bits(chain[0], threshold) | keep_bits(chain[1], threshold) << 32;
      keep[tile + 1] = keep_bits(chain[2], threshold) | keep_bits(chain[3], threshold) << 32;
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
  // Eight Philox blocks, one to a lane. In c1 and c3, lanes 1 and 2 of every four are swapped.
  struct Blocks {
    __m256i c0, c1, c2, c3;
  };

  // Independent sets of blocks, in flight together to hide the multiplier's latency: two tiles.
  static constexpr int kChains = 4;

  static bool has_f16c() {
    u32 eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  }

  AVX2_INLINE static __m256i splat(u32 value) { return _mm256_set1_epi32(int(value)); }

  AVX2_INLINE static Blocks counters_at(u64 position) {
    const __m256i lane = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return {splat(u32(position / 4)) | lane, splat(u32(position / 4 >> 32)), splat(0), splat(0)};
  }

  AVX2_INLINE static Blocks following(const Blocks& counters) {
    return {counters.c0 | splat(8), counters.c1, counters.c2, counters.c3};
  }

  // The high halves of eight products, with lanes 1 and 2 of every four swapped. Putting them in
  // order would cost one more instruction.
  AVX2_INLINE static __m256i multiply_high(__m256i words, u32 multiplier) {
    const __m256i even = _mm256_mul_epu32(words, splat(multiplier));
    const __m256i odd = _mm256_mul_epu32(_mm256_shuffle_epi32(words, 0xF5), splat(multiplier));
    return _mm256_castps_si256(
        _mm256_shuffle_ps(_mm256_castsi256_ps(even), _mm256_castsi256_ps(odd), 0xDD));
  }

  // One round. The swapped high halves line up with c1 and c3, and the two lane orders trade
  // places, so an even number of rounds restores them.
  AVX2_INLINE static Blocks mix(const Blocks& in, __m256i key0, __m256i key1) {
    return {multiply_high(in.c2, kMultiplier1) ^ (in.c1 ^ key0),
            _mm256_mullo_epi32(in.c2, splat(kMultiplier1)),
            multiply_high(in.c0, kMultiplier0) ^ (in.c3 ^ key1),
            _mm256_mullo_epi32(in.c0, splat(kMultiplier0))};
  }

  AVX2_INLINE static __m256i at_least(__m256i words, u32 threshold) {
    return _mm256_cmpeq_epi32(_mm256_max_epu32(words, splat(threshold)), words);
  }

  // The blocks' 32 decisions in stream order.
  AVX2_INLINE static u64 keep_bits(const Blocks& out, u32 threshold) {
    const __m256i by_word = _mm256_packs_epi16(
        _mm256_packs_epi32(at_least(out.c0, threshold), at_least(out.c1, threshold)),
        _mm256_packs_epi32(at_least(out.c2, threshold), at_least(out.c3, threshold)));
    const __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 6, 9, 14, 2, 5, 10, 13, 3, 7, 11, 15);
    const __m256i by_block = _mm256_shuffle_epi8(by_word, _mm256_broadcastsi128_si256(order));
    return u32(_mm256_movemask_epi8(by_block));
  }

  // In what follows, `keep` is one mask byte, repeated.
  AVX2_INLINE static __m256 scale_kept(__m256 x, __m256i keep, double scale) {
    const __m256i bit = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
    const __m256 kept = _mm256_castsi256_ps(_mm256_cmpeq_epi32(keep & bit, bit));
    return _mm256_and_ps(_mm256_mul_ps(x, _mm256_set1_ps(float(scale))), kept);
  }

  AVX2_INLINE static void apply_byte(Float32, const u32* x, u32* y, __m256i keep, double scale) {
    const __m256 wide = _mm256_loadu_ps(reinterpret_cast<const float*>(x));
    _mm256_storeu_ps(reinterpret_cast<float*>(y), scale_kept(wide, keep, scale));
  }

  AVX2_INLINE static void apply_byte(Float64, const u64* x, u64* y, __m256i keep, double scale) {
    for (int i = 0; i < 8; i += 4) {
      const __m256i bit = _mm256_setr_epi64x(1 << i, 2 << i, 4 << i, 8 << i);
      const __m256d kept = _mm256_castsi256_pd(_mm256_cmpeq_epi64(keep & bit, bit));
      const __m256d wide = _mm256_loadu_pd(reinterpret_cast<const double*>(x + i));
      const __m256d product = _mm256_mul_pd(wide, _mm256_set1_pd(scale));
      _mm256_storeu_pd(reinterpret_cast<double*>(y + i), _mm256_and_pd(product, kept));
    }
  }

  AVX2_INLINE static void apply_byte(Float16, const u16* x, u16* y, __m256i keep, double scale) {
    const __m256 product = scale_kept(_mm256_cvtph_ps(load_halves(x)), keep, scale);
    store_halves(y, _mm256_cvtps_ph(product, _MM_FROUND_TO_NEAREST_INT));
  }

  AVX2_INLINE static void apply_byte(BFloat16, const u16* x, u16* y, __m256i keep, double scale) {
    const __m256i wide = _mm256_slli_epi32(_mm256_cvtepu16_epi32(load_halves(x)), 16);
    const __m256i product = _mm256_castps_si256(scale_kept(_mm256_castsi256_ps(wide), keep, scale));
    // `shift_and_round` by 16. A NaN's low bits are still zero, so nothing carries into it.
    const __m256i odd = _mm256_srli_epi32(product, 16) & splat(1);
    const __m256i sum = _mm256_add_epi32(product, _mm256_add_epi32(odd, splat(0x7FFF)));
    const __m256i rounded = _mm256_srli_epi32(sum, 16);
    store_halves(y, _mm_packus_epi32(_mm256_castsi256_si128(rounded),
                                     _mm256_extracti128_si256(rounded, 1)));
  }

  AVX2_INLINE static __m128i load_halves(const u16* x) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(x));
  }

  AVX2_INLINE static void store_halves(u16* y, __m128i halves) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(y), halves);
  }
};

#undef AVX2_INLINE
#undef AVX2
