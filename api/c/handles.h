// What each opaque handle of plait/plait.h points to.

#ifndef PLAIT_API_C_HANDLES_H_
#define PLAIT_API_C_HANDLES_H_

#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "api/session.h"
#include "device/fork.h"
#include "plait/plait.h"
#include "tensor/sequence.h"

namespace plait::c {

struct NamedSession {
  std::vector<std::string> entry_names;  // Kept, so that pointers to them can be handed out.
  std::unique_ptr<Session> session;
};

struct StartedRun {
  PendingRun pending;
  Birthplace birthplace;
};

#define PLAIT_HANDLE(Handle, Object)                                                            \
  inline Handle* Wrap(Object* object) { return reinterpret_cast<Handle*>(object); }             \
  inline const Handle* Wrap(const Object* object) { return Wrap(const_cast<Object*>(object)); } \
  inline Object* Unwrap(Handle* handle) { return reinterpret_cast<Object*>(handle); }           \
  inline const Object* Unwrap(const Handle* handle) { return Unwrap(const_cast<Handle*>(handle)); }

PLAIT_HANDLE(plait_allocator, std::shared_ptr<Allocator>)
PLAIT_HANDLE(plait_canceller, std::stop_source)
PLAIT_HANDLE(plait_function, Function)
PLAIT_HANDLE(plait_metadata, Metadata)
PLAIT_HANDLE(plait_program, Program)
PLAIT_HANDLE(plait_ranks, std::shared_ptr<Ranks>)
PLAIT_HANDLE(plait_run, StartedRun)
PLAIT_HANDLE(plait_session, NamedSession)
PLAIT_HANDLE(plait_tensor, Tensor)

#undef PLAIT_HANDLE

// A handle for the caller to free.
template <typename Object>
auto* NewHandle(Object object) {
  return Wrap(new Object(std::move(object)));
}

// `shape` must outlive the result.
inline plait_type ExportType(DType dtype, const Shape& shape) {
  return {static_cast<plait_dtype>(dtype), static_cast<int32_t>(shape.size()), shape.data()};
}

inline Tensor Placeholder(TensorType type) { return Tensor::Wrap(std::move(type), nullptr); }
inline bool IsPlaceholder(const Tensor& value) {
  return value.buffer().handle == nullptr &&
         (value.elements() > 0 || IsSequence(value) || value.dtype() == DType::kSparse);
}

}  // namespace plait::c

#endif  // PLAIT_API_C_HANDLES_H_
