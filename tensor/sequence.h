// ONNX's sequences and optionals. Each travels as a `Tensor` whose dtype is a mark, so that every
// interface passes one kind of value. An optional that has a value is just that value.
//
// A sequence is immutable, and lives on the host. Its shape is its length. Of the methods of
// `Tensor`, only those that describe it, `Dense` and `Clone` may be used on either.

#ifndef PLAIT_TENSOR_SEQUENCE_H_
#define PLAIT_TENSOR_SEQUENCE_H_

#include <vector>

#include "absl/types/span.h"
#include "tensor/tensor.h"

namespace plait {

// The optional that has no value.
Tensor Absent();
inline bool IsAbsent(const Tensor& value) { return value.dtype() == DType::kAbsent; }

// `items` are tensors of elements.
Tensor SequenceOf(std::vector<Tensor> items);
inline bool IsSequence(const Tensor& value) { return value.dtype() == DType::kSequence; }

// Valid while `sequence` is.
absl::Span<const Tensor> ItemsOf(const Tensor& sequence);

// `sequence` with one more item at its end. Building a sequence this way takes linear time.
Tensor Append(const Tensor& sequence, Tensor item);

}  // namespace plait

#endif  // PLAIT_TENSOR_SEQUENCE_H_
