// Philox4x32-10 (Salmon et al., SC 2011), and the keep decisions drawn from it.
#pragma once

// NVRTC has no standard headers.
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

constexpr int kRounds = 10;
constexpr u32 kMultiplier0 = 0xD2511F53;
constexpr u32 kMultiplier1 = 0xCD9E8D57;
constexpr u32 kKeyStep0 = 0x9E3779B9;
constexpr u32 kKeyStep1 = 0xBB67AE85;

struct Block {
  u32 word[4];
};

__device__ inline Block philox(Block counter, u64 key) {
  u32 k0 = u32(key), k1 = u32(key >> 32);
  for (int round = 0; round < kRounds; ++round) {
    const u64 a = u64(kMultiplier0) * counter.word[0];
    const u64 b = u64(kMultiplier1) * counter.word[2];
    counter = {{u32(b >> 32) ^ counter.word[1] ^ k0, u32(b),
                u32(a >> 32) ^ counter.word[3] ^ k1, u32(a)}};
    k0 += kKeyStep0;
    k1 += kKeyStep1;
  }
  return counter;
}

// The block that holds word `position` of the stream: subsequence 0 in cuRAND's layout.
__device__ inline Block block_at(u64 seed, u64 position) {
  const u64 index = position / 4;
  return philox({{u32(index), u32(index >> 32), 0, 0}}, seed);
}

// Bit i says whether word i of that block keeps its element. The threshold is 64 bits wide
// because p=1 needs 2^32.
__device__ inline u32 keep_nibble(u64 seed, u64 position, u64 threshold) {
  const Block block = block_at(seed, position);
  u32 keep = 0;
  for (int i = 0; i < 4; ++i) keep |= u32(block.word[i] >= u32(threshold)) << i;
  return threshold >> 32 ? 0 : keep;
}
