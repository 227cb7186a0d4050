// The four floating-point formats, and the arithmetic on one element.
//
// Elements travel as raw bits, so that no NaN is altered on its way. `Real` is the type in which
// a format multiplies, and `narrow` rounds to nearest, ties to even.
#pragma once

#include "philox.cuh"

template <class To, class From>
__device__ inline To bit_cast(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

struct Float32 {
  using Bits = u32;
  using Real = float;
  static constexpr Bits kQuietBit = 1u << 22;
  __device__ static Real widen(Bits x) { return bit_cast<Real>(x); }
  __device__ static Bits narrow(Real x) { return bit_cast<Bits>(x); }
};

struct Float64 {
  using Bits = u64;
  using Real = double;
  static constexpr Bits kQuietBit = 1ull << 51;
  __device__ static Real widen(Bits x) { return bit_cast<Real>(x); }
  __device__ static Bits narrow(Real x) { return bit_cast<Bits>(x); }
};

// value / 2^shift, to nearest, ties to even.
__device__ inline u32 shift_and_round(u32 value, int shift) {
  const u32 just_under_half = (1u << (shift - 1)) - 1;
  return (value + just_under_half + (value >> shift & 1)) >> shift;
}

struct BFloat16 {
  using Bits = u16;
  using Real = float;
  static constexpr Bits kQuietBit = 1u << 6;
  __device__ static Real widen(Bits x) { return bit_cast<Real>(u32(x) << 16); }
  __device__ static Bits narrow(Real x) { return Bits(shift_and_round(bit_cast<u32>(x), 16)); }
};

struct Float16 {
  using Bits = u16;
  using Real = float;
  static constexpr Bits kQuietBit = 1u << 9;

#ifdef __CUDA_ARCH__
  __device__ static Real widen(Bits x) {
    Real result;
    asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x));
    return result;
  }

  __device__ static Bits narrow(Real x) {
    Bits result;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(x));
    return result;
  }
#else
  static constexpr u32 kInfinity = 0x7C00;
  static constexpr u32 kSmallestNormal = 0x0400;
  static constexpr int kExtraBits = 23 - 10;
  static constexpr u32 kExtraBias = (127 - 15) << 23;

  static Real widen(Bits x) {
    const u32 sign = u32(x & 0x8000) << 16, magnitude = x & 0x7FFF;
    u32 wide = (magnitude << kExtraBits) + kExtraBias;
    if (magnitude >= kInfinity) wide |= 0x7F800000;
    if (magnitude < kSmallestNormal) wide = bit_cast<u32>(Real(magnitude) * 0x1p-24f);
    return bit_cast<Real>(sign | wide);
  }

  static Bits narrow(Real x) {
    const u32 sign = bit_cast<u32>(x) >> 16 & 0x8000, wide = bit_cast<u32>(x) & 0x7FFFFFFF;
    const Real magnitude = bit_cast<Real>(wide);
    if (magnitude >= 0x1p16f) return Bits(sign | kInfinity);
    if (magnitude >= 0x1p-14f) return Bits(sign | shift_and_round(wide - kExtraBias, kExtraBits));
    // Floats next to 0.5 are 2^-24 apart, as subnormal halves are, so this sum does the rounding.
    return Bits(sign | (bit_cast<u32>(magnitude + 0.5f) - bit_cast<u32>(0.5f)));
  }
#endif
};

template <class Format>
using BitsOf = typename Format::Bits;

template <class Format>
__device__ inline BitsOf<Format> scale_or_drop(BitsOf<Format> x, bool keep, double scale) {
  using Bits = BitsOf<Format>;
  const auto product = Format::widen(x) * typename Format::Real(scale);
  const Bits rounded = Format::narrow(product);
  // Processors disagree on the bits of a NaN result, so they are pinned to those of x.
  const Bits kept = product != product ? Bits(x | Format::kQuietBit) : rounded;
  // Not a branch: no processor can predict a random mask.
  return kept & Bits(-Bits(keep));
}
