// Every rewrite of the SSA graph. Each keeps the graph's meaning up to rounding, takes time close
// to linear in its size, and removes the ops that nothing uses. Each has a source file of its own.

#ifndef PLAIT_GRAPH_PASSES_PASSES_H_
#define PLAIT_GRAPH_PASSES_PASSES_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "graph/graph.h"

namespace plait {

// These need no types.

// Shields each value that a "plait.Gradient" asks about from the passes before `Differentiate`. It
// comes first.
absl::Status WatchVariables(Graph& graph);

// Replaces each sparse value with the dense ones of ops/sparse.h, and makes it dense for an op that
// has no sparse form. It comes second. It knows a sparse input by the mark in its type, whose shape
// has no axes if the rank is unknown, and leaves that mark on each whole sparse value.
absl::Status LowerSparse(Graph& graph);

// Computes the ops whose inputs are constant, and drops those that change nothing. In a typed graph
// it infers every type as it goes, and so folds shape arithmetic too.
absl::Status Fold(Graph& graph);

// Merges ops that compute the same thing.
absl::Status EliminateCommonSubexpressions(Graph& graph);

// Where the host multiplies or convolves dequantized bytes with dequantized constants, does so on
// the bytes and scales the result. It comes before `Fold`, which would dequantize the constants.
absl::Status MultiplyInIntegers(Graph& graph);

// Gives the host's products float32 copies of their 16-bit constants, for all plans to share.
absl::Status WidenWeights(Graph& graph);

// Moves a BatchNormalization into the constant weights of the Conv before it.
absl::Status FoldBatchNorm(Graph& graph);

// These need types. Those that make "plait." ops keep to the dtypes that are `IsFusible`.

// Has the host compute 16-bit floats in float32, and not round them between such ops. A Cast, a
// comparison and every other op get rounded values. Bytes are pooled in float32 too.
absl::Status WidenArithmetic(Graph& graph);

// Turn the forms that exporters spell out back into one op.
absl::Status RecognizeLayerNorm(Graph& graph);
absl::Status RecognizeGelu(Graph& graph);

// Cuts off the taps of trained filters that only ever see padding, as they do on tiny images.
absl::Status CropFilters(Graph& graph);

// Reverse-mode autodiff: replaces each "plait.Gradient" with the ops that compute it.
absl::Status Differentiate(Graph& graph);

// Where a gradient is a list of rows, or is padded, gives the ops that can do without its zeros the
// rest.
absl::Status SkipZeros(Graph& graph);

// Where each step of a sequence is multiplied by the same weights, as in an unrolled recurrence,
// does all the steps in one product.
absl::Status HoistProducts(Graph& graph);

// Replaces each composite op that `has_kernel` refuses with its decomposition.
absl::Status Decompose(Graph& graph, absl::FunctionRef<bool(const OpContext&)> has_kernel);

// Does not quantize and dequantize again what has only been moved since it was dequantized.
absl::Status SkipRequantization(Graph& graph);

// Gives convolution and pooling channels-last images, and sinks the transpositions that
// this takes, and all others, until they cancel or something needs them.
absl::Status PropagateLayout(Graph& graph);

// Turns a shuffle of the last axis, with a Concat before it and a Split or Slice after it, into a
// "plait.PickColumns" for each piece.
absl::Status FuseShuffles(Graph& graph, absl::FunctionRef<bool(const OpContext&)> has_kernel);

// Turns a MatMul into a "plait.MatMul", which reads and writes through transpositions.
absl::Status FuseMatMulTransposes(Graph& graph);

// Moves the elementwise work that follows a "plait.MatMul" or "plait.Conv" into it: bias, residual
// and activation.
absl::Status FuseEpilogues(Graph& graph);

// Gives each elementwise op its own copy of a shared op that costs less to repeat than to store.
absl::Status RepeatCheapOps(Graph& graph);

// Merges elementwise ops that feed only each other into a "plait.Elementwise".
absl::Status FuseElementwise(Graph& graph);

// Merges elementwise work into the sum or mean that alone reads it, as a "plait.Sum".
absl::Status FuseSums(Graph& graph, absl::FunctionRef<bool(const OpContext&)> has_kernel);

// Merges convolutions that feed only each other into a "plait.ConvChain", as far as one has a
// kernel.
absl::Status FuseConvChains(Graph& graph, absl::FunctionRef<bool(const OpContext&)> has_kernel);

}  // namespace plait

#endif  // PLAIT_GRAPH_PASSES_PASSES_H_
