// The tuned path: threads, chunks and tails, around the inner loops of portable.h or avx2.h.
#pragma once

#include <exception>
#include <functional>
#include <thread>
#include <vector>

#include "dropout.cu"
#include "portable.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a tile's mask is stored as one u64");

// Elements drawn, then applied, at a time: few enough for memory traffic to overlap the drawing.
constexpr u64 kChunk = 1024;
// Less work than this does not pay for starting a thread.
constexpr u64 kElementsPerThread = 1 << 16;

inline u64 smaller(u64 a, u64 b) { return a < b ? a : b; }
inline u64 divide_up(u64 a, u64 b) { return (a + b - 1) / b; }

// Calls work(begin, end) on whole chunks that cover [0, count). There is no pool, because a pool
// would not survive a fork. New threads inherit the caller's floating-point environment.
inline void share_out(u64 count, u32 threads, const std::function<void(u64, u64)>& work) {
  const u64 parts = smaller(threads, count / kElementsPerThread);
  if (parts < 2) return work(0, count);
  const u64 share = divide_up(count, parts * kChunk) * kChunk;
  std::vector<std::thread> helpers;
  u64 begin = 0;
  try {
    for (; begin + share < count; begin += share) helpers.emplace_back(work, begin, begin + share);
  } catch (const std::exception&) {
    // No more threads are to be had, so this one does the rest.
  }
  work(begin, count);
  for (std::thread& helper : helpers) helper.join();
}

// Writes the mask of at most one chunk. Tiles are drawn at multiples of kTile in the stream, and
// their bits are then shifted to meet `position`.
template <class Loops>
void draw_chunk(u8* mask, u64 count, u64 seed, u64 position, u64 threshold) {
  if (threshold >> 32) {
    memset(mask, 0, divide_up(count, 8));
    return;
  }
  const u64 skip = position % kTile, tiles = divide_up(skip + count, kTile);
  u64 keep[kChunk / kTile + 2];
  Loops::draw(keep, tiles, seed, position - skip, u32(threshold));
  keep[tiles] = 0;
  if (skip != 0) {
    for (u64 i = 0; i < tiles; ++i) keep[i] = keep[i] >> skip | keep[i + 1] << (kTile - skip);
  }
  if (count % kTile != 0) keep[count / kTile] &= (1ull << count % kTile) - 1;
  memcpy(mask, keep, divide_up(count, 8));
}

template <class Loops, class Format>
void apply_range(const BitsOf<Format>* x, BitsOf<Format>* y, const u8* mask, u64 count,
                 double scale) {
  const u64 bytes = count / 8, done = bytes * 8;
  Loops::template apply<Format>(x, y, mask, bytes, scale);
  if (done < count) apply_group<Format>(x + done, y + done, mask[bytes], scale, count - done);
}

// The three kernels of dropout.cu, with the same arguments and results.
template <class Loops>
struct Tuned {
  u32 threads;

  void draw(u8* mask, u64 count, u64 seed, u64 offset, u64 threshold) const {
    share_out(count, threads, [=](u64 begin, u64 end) {
      for (u64 i = begin; i < end; i += kChunk) {
        draw_chunk<Loops>(mask + i / 8, smaller(kChunk, end - i), seed, offset + i, threshold);
      }
    });
  }

  template <class Format>
  void apply(const BitsOf<Format>* x, BitsOf<Format>* y, const u8* mask, u64 count,
             double scale) const {
    share_out(count, threads, [=](u64 begin, u64 end) {
      apply_range<Loops, Format>(x + begin, y + begin, mask + begin / 8, end - begin, scale);
    });
  }

  template <class Format>
  void forward(const BitsOf<Format>* x, BitsOf<Format>* y, u8* mask, u64 count, double scale,
               u64 seed, u64 offset, u64 threshold) const {
    share_out(count, threads, [=](u64 begin, u64 end) {
      for (u64 i = begin; i < end; i += kChunk) {
        const u64 size = smaller(kChunk, end - i);
        draw_chunk<Loops>(mask + i / 8, size, seed, offset + i, threshold);
        apply_range<Loops, Format>(x + i, y + i, mask + i / 8, size, scale);
      }
    });
  }
};
