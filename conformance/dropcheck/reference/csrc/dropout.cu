// The reference dropout kernels. NVRTC compiles this file for the GPU, and host.cpp includes it.
//
// A thread takes eight consecutive elements at a time, which is one byte of the mask, so threads
// share nothing and the result cannot depend on the grid.
#pragma once

#include "formats.cuh"
#include "philox.cuh"

constexpr int kGroup = 8;
constexpr int kVectorBytes = 16;

template <class Format>
struct alignas(kVectorBytes) Group {
  BitsOf<Format> element[kGroup];
};

// The index of this thread's first element, and the distance to its next group.
__device__ inline u64 grid_start() { return (u64(blockIdx.x) * blockDim.x + threadIdx.x) * kGroup; }
__device__ inline u64 grid_stride() { return u64(gridDim.x) * blockDim.x * kGroup; }

// The mask byte of the group at `position` in the stream, with `left` elements to the array's end.
__device__ inline u8 draw_group(u64 seed, u64 position, u64 threshold, u64 left) {
  const u32 skip = position % 4;
  u32 keep = keep_nibble(seed, position, threshold);
  keep |= keep_nibble(seed, position + 4, threshold) << 4;
  if (skip != 0) keep |= keep_nibble(seed, position + 8, threshold) << 8;
  keep >>= skip;
  return u8(left < kGroup ? keep & ((1u << left) - 1) : keep);
}

template <class Format>
__device__ inline void apply_group(const BitsOf<Format>* x, BitsOf<Format>* y, u8 keep,
                                   double scale, u64 left) {
  const bool aligned = (u64(x) | u64(y)) % kVectorBytes == 0;
  if (aligned && left >= kGroup) {
    Group<Format> group = *reinterpret_cast<const Group<Format>*>(x);
    for (int i = 0; i < kGroup; ++i) {
      group.element[i] = scale_or_drop<Format>(group.element[i], keep >> i & 1, scale);
    }
    *reinterpret_cast<Group<Format>*>(y) = group;
  } else {
    for (u32 i = 0; i < kGroup && i < left; ++i) {
      y[i] = scale_or_drop<Format>(x[i], keep >> i & 1, scale);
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
  for (u64 i = grid_start(); i < count; i += grid_stride()) {
    apply_group<Format>(x + i, y + i, mask[i / kGroup], scale, count - i);
  }
}

template <class Format>
__global__ void dropout_forward(const BitsOf<Format>* x, BitsOf<Format>* y, u8* mask, u64 count,
                                double scale, u64 seed, u64 offset, u64 threshold) {
  for (u64 i = grid_start(); i < count; i += grid_stride()) {
    const u8 keep = draw_group(seed, offset + i, threshold, count - i);
    mask[i / kGroup] = keep;
    apply_group<Format>(x + i, y + i, keep, scale, count - i);
  }
}
