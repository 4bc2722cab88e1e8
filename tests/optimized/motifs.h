// The pieces of a random graph. Each adds a few ops that read `x`, and returns their result. It may
// be given a value of any type, and relies on the sketch to leave out the ops that do not take it.

#ifndef PLAIT_TESTS_OPTIMIZED_MOTIFS_H_
#define PLAIT_TESTS_OPTIMIZED_MOTIFS_H_

#include "tests/optimized/sketch.h"

namespace plait::motif {

// elementwise_motifs.cc
Var Activation(Sketch& s, Var x);
Var Arithmetic(Sketch& s, Var x);
Var Selection(Sketch& s, Var x);
Var LongChain(Sketch& s, Var x);
Var SpelledGelu(Sketch& s, Var x);
Var Redundancy(Sketch& s, Var x);
Var Cast(Sketch& s, Var x);
// What may follow a product: a bias, a residual, a clamp, and anything else.
Var Epilogue(Sketch& s, Var x);

// layer_motifs.cc
Var Convolution(Sketch& s, Var x);
Var LargeConvolution(Sketch& s, Var x);
Var SeparableConvolution(Sketch& s, Var x);
Var Pool(Sketch& s, Var x);
Var Product(Sketch& s, Var x);
Var PrunedProduct(Sketch& s, Var x);
Var Recurrence(Sketch& s, Var x);
Var SpelledAttention(Sketch& s, Var x);
Var Normalization(Sketch& s, Var x);
Var SpelledLayerNorm(Sketch& s, Var x);
Var Softmax(Sketch& s, Var x);
Var Reduction(Sketch& s, Var x);

// quantized_motifs.cc
Var QuantizedProduct(Sketch& s, Var x);
Var DequantizedProduct(Sketch& s, Var x);
Var HalfProduct(Sketch& s, Var x);

// movement_motifs.cc
Var Transpose(Sketch& s, Var x);
Var Reshape(Sketch& s, Var x);
Var Shuffle(Sketch& s, Var x);
Var ColumnShuffle(Sketch& s, Var x);
Var Concat(Sketch& s, Var x);
Var Split(Sketch& s, Var x);
Var Slice(Sketch& s, Var x);
Var Pad(Sketch& s, Var x);
Var Expand(Sketch& s, Var x);

// What they share, in movement_motifs.cc.

// An axis of `x`, counted from either end.
int64_t AnyAxis(Sketch& s, const Var& x);
// Some of the axes of `x`, in any order.
Shape SomeAxes(Sketch& s, const Var& x);
Var Permuted(Sketch& s, const Var& x, Dims permutation);
// `value`, stored in another order and transposed back.
Var ViaTranspose(Sketch& s, const Tensor& value);

}  // namespace plait::motif

#endif  // PLAIT_TESTS_OPTIMIZED_MOTIFS_H_
