// The reference dropout kernels. NVRTC compiles this file for the GPU, and host.cpp includes it.
//
// A thread draws for a group of eight consecutive elements at a time, which is one byte of the
// mask. That byte depends only on the group's index, so the result cannot depend on the grid.
#pragma once

#include "formats.cuh"
#include "philox.cuh"

constexpr int kGroup = 8;
constexpr int kWarp = 32;
constexpr int kVectorBytes = 16;

// What one instruction loads or stores.
template <class Format>
struct alignas(kVectorBytes) Vector {
  static constexpr int kSize = kVectorBytes / sizeof(BitsOf<Format>);
  BitsOf<Format> element[kSize];
};

// The index of this thread's first element, and the distance to its next group.
__device__ inline u64 grid_start() { return (u64(blockIdx.x) * blockDim.x + threadIdx.x) * kGroup; }
__device__ inline u64 grid_stride() { return u64(gridDim.x) * blockDim.x * kGroup; }

// The mask byte of the group at `position` in the stream, with `left` elements to the array's end.
__device__ inline u8 draw_group(u64 seed, u64 position, u64 threshold, u64 left) {
  const u32 skip = position % 4;
  // With this branch first, the compiler does not delay a caller's loads until after the draws.
  u32 keep = 0;
  if (skip != 0) keep = keep_nibble(seed, position + 8, threshold) << 8;
  keep |= keep_nibble(seed, position, threshold) | keep_nibble(seed, position + 4, threshold) << 4;
  keep >>= skip;
  return u8(left < kGroup ? keep & ((1u << left) - 1) : keep);
}

template <class Format>
__device__ inline void apply_group(const BitsOf<Format>* x, BitsOf<Format>* y, u8 keep,
                                   double scale, u64 left) {
  for (u32 i = 0; i < kGroup && i < left; ++i) {
    y[i] = scale_or_drop<Format>(x[i], keep >> i & 1, scale);
  }
}

template <class Format>
__device__ inline Vector<Format> apply_vector(Vector<Format> vector, u32 keep, double scale) {
  for (int i = 0; i < Vector<Format>::kSize; ++i) {
    vector.element[i] = scale_or_drop<Format>(vector.element[i], keep >> i & 1, scale);
  }
  return vector;
}

// Applies the mask whose byte for the group at element i is `mask_at(i)`.
//
// Where a warp has 32 whole groups, neighbouring lanes move neighbouring vectors, so that each
// instruction covers whole sectors of memory. In a format wider than 16 bits, a lane's vectors
// then lie in other lanes' groups, and it borrows their mask bytes.
template <class Format, class MaskAt>
__device__ inline void apply_all(const BitsOf<Format>* x, BitsOf<Format>* y, u64 count,
                                 double scale, MaskAt mask_at) {
  constexpr int kSize = Vector<Format>::kSize, kVectors = kGroup / kSize;
  const u32 lane = threadIdx.x % kWarp;
  const bool aligned = blockDim.x % kWarp == 0 && (u64(x) | u64(y)) % kVectorBytes == 0;
  for (u64 i = grid_start(); i < count; i += grid_stride()) {
    // These two are the same in all lanes of a warp.
    const u64 start = i - lane * kGroup;
    const bool whole = aligned && start + kWarp * kGroup <= count;
    // The loads come first, to be in flight while the mask is drawn.
    Vector<Format> vectors[kVectors];
    for (int v = 0; v < kVectors && whole; ++v) {
      vectors[v] = reinterpret_cast<const Vector<Format>*>(x + start)[v * kWarp + lane];
    }
    const u32 own = mask_at(i);
    if (!whole) {
      apply_group<Format>(x + i, y + i, u8(own), scale, count - i);
      continue;
    }
    for (int v = 0; v < kVectors; ++v) {
      const u32 first = (v * kWarp + lane) * kSize, lender = first / kGroup;
#ifdef __CUDA_ARCH__
      const u32 borrowed = kVectors == 1 ? own : __shfl_sync(~0u, own, lender);
#else
      const u32 borrowed = lender == lane ? own : mask_at(start + lender * kGroup);
#endif
      reinterpret_cast<Vector<Format>*>(y + start)[v * kWarp + lane] =
          apply_vector(vectors[v], borrowed >> first % kGroup, scale);
    }
  }
}

__global__ void dropout_draw(u8* mask, u64 count, u64 seed, u64 offset, u64 threshold) {
  for (u64 i = grid_start(); i < count; i += grid_stride()) {
    mask[i / kGroup] = draw_group(seed, offset + i, threshold, count - i);
  }
}

// The backward, and also the forward from a given mask.
template <class Format>
__global__ void dropout_apply(const BitsOf<Format>* x, BitsOf<Format>* y, const u8* mask,
                              u64 count, double scale) {
  apply_all<Format>(x, y, count, scale, [=](u64 i) { return mask[i / kGroup]; });
}

template <class Format>
__global__ void dropout_forward(const BitsOf<Format>* x, BitsOf<Format>* y, u8* mask, u64 count,
                                double scale, u64 seed, u64 offset, u64 threshold) {
  apply_all<Format>(x, y, count, scale, [=](u64 i) {
    return mask[i / kGroup] = draw_group(seed, offset + i, threshold, count - i);
  });
}

// The mask that an output shows, packed, so that only one bit an element need leave the device.
template <class Format>
__global__ void pack_nonzero(const BitsOf<Format>* y, u8* mask, u64 count) {
  for (u64 i = grid_start(); i < count; i += grid_stride()) {
    u32 keep = 0;
    for (u32 k = 0; k < kGroup && i + k < count; ++k) {
      keep |= u32(Format::widen(y[i + k]) != 0) << k;
    }
    mask[i / kGroup] = u8(keep);
  }
}
