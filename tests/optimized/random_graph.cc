#include "tests/optimized/random_graph.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/optimized/motifs.h"

namespace plait {
namespace {

struct WeightedMotif {
  Var (*add)(Sketch&, Var);
  int weight;
};

constexpr WeightedMotif kMotifs[] = {{motif::Convolution, 10},
                                     {motif::SeparableConvolution, 4},
                                     {motif::ColumnShuffle, 2},
                                     {motif::Pool, 4},
                                     {motif::Product, 8},
                                     {motif::SpelledAttention, 4},
                                     {motif::Normalization, 2},
                                     {motif::Softmax, 3},
                                     {motif::Reduction, 4},
                                     {motif::SpelledLayerNorm, 2},
                                     {motif::Activation, 5},
                                     {motif::Arithmetic, 5},
                                     {motif::Selection, 3},
                                     {motif::LongChain, 1},
                                     {motif::SpelledGelu, 2},
                                     {motif::Redundancy, 1},
                                     {motif::Cast, 2},
                                     {motif::Transpose, 6},
                                     {motif::Reshape, 4},
                                     {motif::Shuffle, 2},
                                     {motif::Concat, 3},
                                     {motif::Split, 2},
                                     {motif::Slice, 3},
                                     {motif::Pad, 2},
                                     {motif::Expand, 2},
                                     {motif::QuantizedProduct, 3},
                                     {motif::PrunedProduct, 2},
                                     {motif::Recurrence, 4},
                                     {motif::DequantizedProduct, 3},
                                     {motif::HalfProduct, 2}};

Var AddAnyMotif(Sketch& s, const Var& x) {
  while (true) {
    const WeightedMotif& motif = kMotifs[s.Below(std::size(kMotifs))];
    if (s.Below(10) < motif.weight) return motif.add(s, x);
  }
}

// A batch, channels, and up to three more axes that share what is left of the budget.
Shape FirstShape(Sketch& s) {
  const int rank = s.Of({0, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4, 5, 5});
  Shape shape;
  if (rank > 2) shape.push_back(s.Of({1, 1, 2, 3}));
  if (rank > 1) shape.push_back(s.Size(std::min<int64_t>(s.budget(), 600)));
  while (std::ssize(shape) < rank) {
    const double left = static_cast<double>(s.budget()) / static_cast<double>(NumElements(shape));
    const auto even = static_cast<int64_t>(std::pow(left, 1.0 / (rank - std::ssize(shape))));
    shape.push_back(s.OneIn(6) ? s.Size(even) : s.Between(even * 2 / 3 + 1, even));
  }
  if (rank > 0 && s.OneIn(25)) shape[s.Below(rank)] = 0;
  return shape;
}

}  // namespace

Example RandomGraph(uint64_t seed) {
  // Most are small, so that there can be many. The largest are shared between threads.
  Dice dice(~seed);
  const int64_t budget = dice.Of({1, 20, 20, 200, 200, 200, 200, 2000, 2000, 2000, 9000, 100'000});
  Sketch s(seed, budget, /*specials=*/dice.OneIn(4));

  Var x = s.Input(s.Data({DType::kFloat32, FirstShape(s)}));
  for (int64_t count = s.Between(1, budget > 10'000 ? 3 : 8); count > 0; --count) {
    if (s.OneIn(8) || x.value.elements() > 4 * budget + 100) x = s.Earlier();
    if (x.dtype() != DType::kFloat32 && s.OneIn(4)) x = s.Apply("Cast", {x}, {{"to", 1}});
    x = AddAnyMotif(s, x);
  }
  return std::move(s).Finish();
}

Example WithGradients(Example example, uint64_t seed) {
  Block& block = example.program.blocks[0];
  const Var y = example.outputs[0];
  Op gradient = {.type = "plait.Gradient",
                 .inputs = {y.name, y.name},
                 .attrs = {{"check_finite", static_cast<int64_t>(seed % 2)}}};
  for (const Input& input : block.inputs) {
    if (input.dtype != DType::kFloat32) continue;
    gradient.inputs.push_back(input.name);
    gradient.outputs.push_back("d" + input.name);
  }
  block.outputs = gradient.outputs;
  block.ops.push_back(gradient);
  return example;
}

Example RandomLayers(uint64_t seed) {
  Sketch s(seed, 50'000, /*specials=*/seed % 4 == 3);
  const int64_t channels = s.Of({3, 16, 32, 40, 64, 64, 128, 200});
  const auto side = static_cast<int64_t>(std::sqrt(30'000 / std::max<int64_t>(channels, 16)));
  const Shape shape = {s.Of({1, 1, 2}), channels, s.Between(side / 2, side),
                       s.Between(side / 2, side)};
  Var x = s.Input(s.Data({DType::kFloat32, shape}));
  for (int64_t count = s.Between(1, 2); count > 0; --count) x = motif::LargeConvolution(s, x);
  return std::move(s).Finish();
}

}  // namespace plait
