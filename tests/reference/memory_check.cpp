// Runs the host library on buffers of exactly the right size, for the sanitizers to watch.
// Prints a checksum of all results, and exits 1 if the forms disagree.
#include <sys/mman.h>

#include <cstdio>
#include <random>
#include <string>

#include "host.cpp"

namespace {

using Bytes = std::vector<u8>;

constexpr u64 kSeed = 0x123456789ABCDEF;
constexpr u64 kThreshold = 1'234'567'890;

// Forward, draw and apply, concatenated. `shift` elements of padding spoil the alignment.
Bytes run(Launch launch, Dtype dtype, u64 width, u64 count, u64 shift, u64 offset) {
  const u64 start = shift * width, mask_size = (count + 7) / 8;
  Bytes x(start + count * width), y(x.size()), dx(x.size()), mask(mask_size), drawn(mask_size);
  std::minstd_rand random;
  for (u8& byte : x) byte = u8(random() >> 8);
  dropcheck_forward(&launch, dtype, x.data() + start, y.data() + start, mask.data(), count, 1.4,
                    kSeed, offset, kThreshold);
  dropcheck_draw(&launch, drawn.data(), count, kSeed, offset, count % 2 ? 1ull << 32 : kThreshold);
  dropcheck_apply(&launch, dtype, x.data() + start, dx.data() + start, mask.data(), count, 0.3);
  for (const Bytes* part : {&dx, &mask, &drawn}) y.insert(y.end(), part->begin(), part->end());
  return y;
}

int compare_forms() {
  std::vector<u64> counts = {1023, 1024, 1025, 2111, 2 * kElementsPerThread + 1029};
  for (u64 count = 0; count < 140; ++count) counts.push_back(count);
  const std::pair<Dtype, u64> widths[] = {
      {Dtype::kFloat32, 4}, {Dtype::kFloat64, 8}, {Dtype::kFloat16, 2}, {Dtype::kBFloat16, 2}};
  const Form fastest = dropcheck_has_avx2() ? Form::kAvx2 : Form::kPortable;
  u64 checksum = 0;
  for (const auto& [dtype, width] : widths) {
    for (u64 count : counts) {
      for (u64 shift : {0, 1}) {
        const u64 offset = shift ? ~0ull - 64 : 0;
        const Bytes expected = run({Form::kGridLoop, 3, 5}, dtype, width, count, shift, offset);
        if (run({Form::kGridLoop, 2, 32}, dtype, width, count, shift, offset) != expected) return 1;
        for (Form form : {Form::kPortable, fastest}) {
          if (run({form, 1, 3}, dtype, width, count, shift, offset) != expected) return 1;
        }
        for (u8 byte : expected) checksum = checksum * 31 + byte;
      }
    }
  }
  std::printf("%llx\n", checksum);
  return 0;
}

template <class T>
T* reserve(u64 count) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  return static_cast<T*>(mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, flags, -1, 0));
}

// One thread of a grid whose stride is 2^32 elements. Only the pages that it touches are real.
int index_past_32_bits() {
  const u64 stride = 1ull << 32, count = 2 * stride - 3, last = 2 * stride - kGroup;
  const u16 one = 0x3F80, two = 0x4000;
  u16 *x = reserve<u16>(count), *y = reserve<u16>(count);
  u8* mask = reserve<u8>(count / 8 + 1);
  for (u64 i = last; i < count; ++i) x[i] = one;
  gridDim.x = 1 << 19, blockDim.x = 1 << 10;
  blockIdx.x = gridDim.x - 1, threadIdx.x = blockDim.x - 1;
  dropout_forward<BFloat16>(x, y, mask, count, 2.0, kSeed, 0, kThreshold);

  const Launch launch = {Form::kPortable, 1, 1};
  u8 expected;
  dropcheck_draw(&launch, &expected, count - last, kSeed, last, kThreshold);
  bool right = expected != 0 && mask[last / 8] == expected;
  for (u64 i = last; i < count; ++i) right &= y[i] == (expected >> i % 8 & 1 ? two : 0);
  return !right;
}

int overrun_the_mask() {
  const Launch launch = {Form::kGridLoop, 1, 1};
  Bytes mask(1);
  dropcheck_draw(&launch, mask.data(), 9, kSeed, 0, kThreshold);
  return mask[0] == 0;
}

}  // namespace

int main(int, char** arguments) {
  const std::string task = arguments[1];
  if (task == "compare") return compare_forms();
  if (task == "index") return index_past_32_bits();
  return overrun_the_mask();
}
