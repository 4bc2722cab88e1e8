// What every kernel begins with. All that differs between CUDA C++ and OpenCL C is here, so that
// whatever follows is the same text in both.

#ifndef PLAIT_OPS_GPU_PRELUDE_H_
#define PLAIT_OPS_GPU_PRELUDE_H_

#include <string_view>

namespace plait::gpu {

inline constexpr std::string_view kCudaPrelude = R"cl(
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP_SIZE)
#define FUNCTION __device__ inline
#define POINTER(type, name) type* name
#define BIND(type, name)
#define GLOBAL
#define SHARED __shared__
#define BARRIER __syncthreads()
#define GROUP ((Index)blockIdx.x)
#define ITEM ((int)threadIdx.x)
#define UNROLL _Pragma("unroll 4")
#define UNROLL_ALL _Pragma("unroll")
#define FROM_LANE(value, lane) __shfl_sync(0xFFFFFFFFu, value, lane)
#if __CUDA_ARCH__ >= 900
// The next kernel is let in only after the wait, so that no more than one stands by.
#define AWAIT_EARLIER_WORK \
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#else
#define AWAIT_EARLIER_WORK
#endif
#define atomic_max atomicMax
#define as_float __uint_as_float
#define as_uint __float_as_uint
typedef double f64;
FUNCTION float from_f16(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
FUNCTION unsigned short to_f16(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
)cl";

inline constexpr std::string_view kOpenClPrelude = R"cl(
#pragma OPENCL FP_CONTRACT OFF
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define FUNCTION static inline
#define POINTER(type, name) __global char* name##_buffer, long name##_offset
#define BIND(type, name) __global type* name = (__global type*)(name##_buffer + name##_offset);
#define GLOBAL __global
#define SHARED __local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define GROUP ((Index)get_group_id(0))
#define ITEM ((int)get_local_id(0))
#define UNROLL
#define UNROLL_ALL
#define AWAIT_EARLIER_WORK
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
FUNCTION float from_f16(ushort bits) { return vload_half(0, (const half*)&bits); }
FUNCTION ushort to_f16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}
)cl";

// Follows either of those.
inline constexpr std::string_view kSharedPrelude = R"cl(
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long i64;
typedef unsigned long u64;
typedef float f32;
#define LOAD(name, at) name##_widen(name[at])
#define STORE(name, at, value) name[at] = name##_narrow(value)
#define FAULT (atomic_max(fault_word, fault_code), 0)
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define MOST(a, b) ((a) > (b) ? (a) : (b))
// Whether a wins over b in a search for the largest, or the smallest. NaN wins over any number.
#define ABOVE(a, b) ((a) > (b) || ((a) != (a) && (b) == (b)))
#define BELOW(a, b) ((a) < (b) || ((a) != (a) && (b) == (b)))
#define MINUS_INFINITY as_float(0xFF800000u)
#define from_bool(x) (u32)((x) != 0)
#define to_bool(x) (u8)((x) != 0)
FUNCTION f32 from_bf16(u16 bits) { return as_float((u32)bits << 16); }
FUNCTION u16 to_bf16(f32 x) {
  const u32 bits = as_uint(x);
  return (u16)(x != x ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}
)cl";

}  // namespace plait::gpu

#endif  // PLAIT_OPS_GPU_PRELUDE_H_
