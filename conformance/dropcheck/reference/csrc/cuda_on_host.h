// As much of CUDA as dropout.cu uses, for an ordinary C++ compiler.
#pragma once

#include <string.h>

#define __device__
#define __global__ inline

struct Dimension {
  unsigned x;
};

inline thread_local Dimension gridDim, blockDim, blockIdx, threadIdx;

// Stands for kernel<<<blocks, threads>>>. Running the threads in turn is sound, because the
// kernels use neither barriers nor shared memory, and draw again what a GPU would shuffle.
template <class Kernel>
void run_grid(unsigned blocks, unsigned threads, Kernel kernel) {
  gridDim.x = blocks;
  blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel();
  }
}
