#include "ops/gpu/movement.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "ops/axes.h"
#include "ops/gpu/families.h"
#include "ops/slice.h"

namespace plait::gpu {
namespace {

constexpr int kCopyTile = 32;

// Turns a square tile round in shared memory, so that both reads and writes are of neighbours. The
// source is dense along `u`, and the target along `v`. The extra column spreads a column of the
// tile over all the memory banks.
constexpr std::string_view kTransposeText = R"cl(
SHARED T tile[TILE][TILE + 1];
const Index block = GROUP;
$0
const Index u = tile1 * TILE, v = tile2 * TILE;
const int near = ITEM % TILE;
UNROLL for (int far = ITEM / TILE; far < TILE; far += GROUP_SIZE / TILE) {
  if (u + near < u_size && v + far < v_size) {
    tile[far][near] = LOAD(x, x_at + (u + near) + (v + far) * x_stride);
  }
}
BARRIER;
UNROLL for (int far = ITEM / TILE; far < TILE; far += GROUP_SIZE / TILE) {
  if (u + far < u_size && v + near < v_size) {
    STORE(y, y_at + (u + far) * y_stride + (v + near), tile[near][far]);
  }
}
)cl";

// The source is dense along axis `u`, and the target along the last.
void CopyByTiles(Steps& steps, Emitter emitter, Operand to, Shape shape, Strides from_strides,
                 Strides to_strides, int64_t u) {
  emitter.Define("TILE", absl::StrCat(kCopyTile));
  emitter.Pointer("y", to);
  emitter.Size("u_size", shape[u]);
  emitter.Size("v_size", shape.back());
  emitter.Size("x_stride", from_strides.back());
  emitter.Size("y_stride", to_strides[u]);
  const int64_t u_tiles = DivideUp(std::exchange(shape[u], 1), kCopyTile);
  const int64_t v_tiles = DivideUp(std::exchange(shape.back(), 1), kCopyTile);
  const Shape tiles = {NumElements(shape), u_tiles, v_tiles};
  std::string find_tile = emitter.Coordinates("block", "tile", tiles);
  find_tile += emitter.Locate("tile0", shape,
                              {{"x_at", std::move(from_strides)}, {"y_at", std::move(to_strides)}});
  steps.Launch(std::move(emitter), NumElements(tiles), absl::Substitute(kTransposeText, find_tile));
}

void CopyStrided(Steps& steps, Operand from, Operand to, Shape shape, Strides from_strides,
                 Strides to_strides) {
  Strides strides[] = {std::move(from_strides), std::move(to_strides)};
  CollapseAxes(shape, absl::MakeSpan(strides));
  Emitter emitter(from.AsBits().dtype);
  emitter.Pointer("x", from.AsBits());
  const int64_t dense = std::ranges::find(strides[0], 1) - strides[0].begin();
  if (dense + 1 < std::ssize(shape) && strides[1].back() == 1 &&
      std::min(shape[dense], shape.back()) >= kCopyTile / 2) {
    return CopyByTiles(steps, std::move(emitter), to.AsBits(), shape, strides[0], strides[1],
                       dense);
  }
  std::string locate = emitter.Locate("i", shape, {{"x_at", strides[0]}, {"y_at", strides[1]}});
  steps.Map(std::move(emitter), to.AsBits(),
            {NumElements(shape), std::move(locate), "LOAD(x, x_at)", "y_at"});
}

void BuildCopy(Steps& steps, const OpContext& op) {
  CopyView(steps, Input(op, 0), Output(op), {op.output().elements()}, {1});
}

void BuildTranspose(Steps& steps, const OpContext& op) {
  CopyView(steps, Input(op, 0), Output(op), op.output().shape,
           Permute(RowMajorStrides(op.shape(0)), *PermutationOf(op)));
}

void BuildSlice(Steps& steps, const OpContext& op) {
  const SliceView view = *ResolveSliceView(op);
  CopyView(steps, Input(op, 0).From(view.offset), Output(op), view.shape, view.strides);
}

void BuildExpand(Steps& steps, const OpContext& op) {
  const Shape& shape = op.output().shape;
  CopyView(steps, Input(op, 0), Output(op), shape, StridesOver(shape, op.shape(0)));
}

void BuildTile(Steps& steps, const OpContext& op) {
  const SliceView view = TileView(op);
  CopyView(steps, Input(op, 0), Output(op), view.shape, view.strides);
}

// A piece, as a matrix whose rows are parts of the whole's.
struct Piece {
  Operand start;
  int64_t width;
};

// Each piece has a run of groups to itself.
constexpr std::string_view kPieceText = R"cl(
if (GROUP < end$0) {
  const Index at = (GROUP - begin$0) * GROUP_SIZE + ITEM;
  if (at >= count$0) return;
  const Index whole_at = at + QUOTIENT(at, width$0) * (whole_width - width$0) + left$0;
  $1;
  return;
}
)cl";

// Small pieces share a launch, which takes longer than copying them does.
void CopyTogether(Steps& steps, bool joins, Operand whole, int64_t rows, int64_t whole_width,
                  absl::Span<const Piece> pieces) {
  Emitter emitter(whole.AsBits().dtype);
  emitter.Pointer("whole", whole.AsBits());
  emitter.Size("whole_width", whole_width);
  const std::string_view copy =
      joins ? "whole[whole_at] = piece$0[at]" : "piece$0[at] = whole[whole_at]";
  std::string body;
  int64_t groups = 0;
  int64_t left = 0;
  for (int n = 0; const auto& [start, width] : pieces) {
    emitter.Pointer(absl::StrCat("piece", n), start.AsBits());
    emitter.Divisor(absl::StrCat("width", n), width);
    emitter.Size(absl::StrCat("count", n), rows * width);
    emitter.Size(absl::StrCat("left", n), std::exchange(left, left + width));
    emitter.Size(absl::StrCat("begin", n), groups);
    emitter.Size(absl::StrCat("end", n), groups += DivideUp(rows * width, kGroupSize));
    absl::SubstituteAndAppend(&body, kPieceText, n, absl::Substitute(copy, n));
    ++n;
  }
  steps.Launch(std::move(emitter), groups, body);
}

// Concat and Split are one another's mirror: pieces that lie side by side in a whole.
void BuildPieces(Steps& steps, const OpContext& op) {
  // OpenCL promises room for the arguments of no more.
  constexpr size_t kMostPiecesTogether = 12;
  const bool joins = op.def->name == "Concat";
  const TensorType& type = joins ? op.output() : op.type(0);
  const int64_t rows = NumElements(Dims(type.shape).first(*AxisOf(op)));
  const int64_t whole_width = type.elements() / rows;
  std::vector<Piece> pieces;
  for (int i = 0; i < (joins ? op.num_inputs() : op.num_outputs); ++i) {
    const int64_t width = (joins ? op.type(i) : op.output(i)).elements() / rows;
    if (width > 0) pieces.push_back({joins ? Input(op, i) : Output(op, i), width});
  }

  Operand whole = joins ? Output(op) : Input(op, 0);
  const bool small = steps.limits().FitsAtOnce(type.elements() / 4);
  for (absl::Span<const Piece> rest = pieces; !rest.empty();) {
    const absl::Span<const Piece> some = rest.subspan(0, small ? kMostPiecesTogether : 1);
    const auto [start, width] = some[0];
    if (small) {
      CopyTogether(steps, joins, whole, rows, whole_width, some);
    } else if (joins) {
      CopyStrided(steps, start, whole, {rows, width}, {width, 1}, {whole_width, 1});
    } else {
      CopyView(steps, whole, start, {rows, width}, {whole_width, 1});
    }
    for (const Piece& piece : some) whole = whole.From(piece.width);
    rest.remove_prefix(some.size());
  }
}

// The position, among the `n` that are kept, which the padding at position `p` repeats.
std::string_view PaddingSource(std::string_view mode) {
  if (mode == "edge") return "return LEAST(MOST(p, 0), n - 1);";
  if (mode == "wrap") return "return (p % n + n) % n;";
  if (mode == "constant") return "return p >= 0 && p < n ? p : -1;";
  return "const Index period = MOST(2 * (n - 1), 1), phase = (p < 0 ? -p : p) % period;\n"
         "return LEAST(phase, period - phase);";
}

constexpr std::string_view kPadAxisText = R"cl(
const Index source$0 = source_of(at$0 - before$0, kept$0);
inside &= source$0 >= 0;
from += (start$0 + source$0) * stride$0;
)cl";

void BuildPad(Steps& steps, const OpContext& op) {
  const Operand x = Input(op, 0).AsBits();
  Emitter emitter(x.dtype);
  emitter.Pointer("x", x);
  if (op.has_input(2)) emitter.Pointer("filler", Input(op, 2).AsBits());
  emitter.Declare(absl::StrCat("FUNCTION Index source_of(Index p, Index n) {\n",
                               PaddingSource(op.attrs.String("mode")), "\n}"));
  const PadAxes axes = *ResolvePad(op);
  const Strides strides = RowMajorStrides(op.shape(0));
  std::string statements = emitter.Coordinates("i", "at", op.output().shape);
  statements += "Index from = 0;\nint inside = 1;\n";
  for (size_t n = 0; n < axes.size(); ++n) {
    emitter.Size(absl::StrCat("start", n), axes[n].start);
    emitter.Size(absl::StrCat("kept", n), axes[n].count);
    emitter.Size(absl::StrCat("before", n), axes[n].before);
    emitter.Size(absl::StrCat("stride", n), strides[n]);
    absl::SubstituteAndAppend(&statements, kPadAxisText, n);
  }
  steps.Map(std::move(emitter), Output(op).AsBits(),
            {op.output().elements(), std::move(statements),
             absl::StrCat("inside ? LOAD(x, from) : ", op.has_input(2) ? "LOAD(filler, 0)" : "0")});
}

// Pad takes arguments for every axis, even one of size 1.
bool HasFewAxes(const OpContext& op) { return op.type(0).rank() <= 8; }

void BuildConstantOfShape(Steps& steps, const OpContext& op) {
  const Tensor& value = op.attrs.TensorValue("value");
  int64_t bits = 0;
  std::memcpy(&bits, value.data(), value.bytes());
  const Operand y = Output(op).AsBits();
  Emitter emitter(y.dtype);
  emitter.Integer("bits", bits);
  steps.Map(std::move(emitter), y, {op.output().elements(), "", "bits"});
}

}  // namespace

void CopyView(Steps& steps, Operand from, Operand to, const Shape& shape, Strides strides) {
  CopyStrided(steps, from, to, shape, std::move(strides), RowMajorStrides(shape));
}

void AddMovement(std::vector<DeviceKernel>& table) {
  for (std::string_view name : {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}) {
    table.push_back({name, BuildCopy});
  }
  table.push_back({"Transpose", BuildTranspose});
  table.push_back({"Slice", BuildSlice});
  table.push_back({"Expand", BuildExpand});
  table.push_back({"Tile", BuildTile});
  table.push_back({.op = "Concat", .build = BuildPieces, .takes_empty_inputs = true});
  table.push_back({"Split", BuildPieces});
  table.push_back({"Pad", BuildPad, HasFewAxes});
  table.push_back({"ConstantOfShape", BuildConstantOfShape});
}

}  // namespace plait::gpu
