// The inner loops of the tuned path, in plain C++ that a compiler can vectorise for any processor.
#pragma once

#include "formats.cuh"
#include "philox.cuh"

// The tuned path works in tiles of 64 elements, whose mask is one u64.
constexpr int kTile = 64;

struct Portable {
  // Fills `keep` with the masks of `tiles` tiles, from a `position` that is a multiple of kTile.
  // Callers leave room for one more, because the AVX2 form draws tiles in pairs.
  static void draw(u64* keep, u64 tiles, u64 seed, u64 position, u32 threshold) {
    for (u64 tile = 0; tile < tiles; ++tile, position += kTile) {
      // Within a tile only the counter's lowest word varies, which suits 32-bit lanes.
      const u32 low = u32(position / 4), high = u32(position / 4 >> 32);
      u32 nibbles[kTile / 4];
      for (u32 i = 0; i < kTile / 4; ++i) {
        const Block block = philox({{low + i, high, 0, 0}}, seed);
        nibbles[i] = (block.word[0] >= threshold) | (block.word[1] >= threshold) << 1 |
                     (block.word[2] >= threshold) << 2 | (block.word[3] >= threshold) << 3;
      }
      keep[tile] = 0;
      for (int i = 0; i < kTile / 4; ++i) keep[tile] |= u64(nibbles[i]) << 4 * i;
    }
  }

  // Applies `bytes` bytes of mask to eight times as many elements.
  template <class Format>
  static void apply(const BitsOf<Format>* __restrict x, BitsOf<Format>* __restrict y,
                    const u8* mask, u64 bytes, double scale) {
    static constexpr u32 kBit[8] = {1, 2, 4, 8, 16, 32, 64, 128};
    for (u64 byte = 0; byte < bytes; ++byte, x += 8, y += 8) {
      const u32 keep = mask[byte];
      for (int i = 0; i < 8; ++i) y[i] = scale_or_drop<Format>(x[i], keep & kBit[i], scale);
    }
  }
};
