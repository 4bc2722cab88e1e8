#include "ops/gpu/matmul.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "ops/gpu/elementwise.h"
#include "ops/gpu/families.h"

namespace plait::gpu {
namespace {

// A vendor's batch has one axis, so any others take a call for each position.
constexpr int64_t kMostGemmCalls = 64;

constexpr int kProductTile = 64;

// A group makes a square tile of the result, and each item 4 by 4 elements of that. They fetch a
// slab of each factor together, along whichever of its axes is dense.
constexpr std::string_view kProductText = R"cl(
#define SLAB 16
#define SIDE (TILE / 4)
#define FETCH(slab, x, first, size, stride, k_stride)                                   \
  UNROLL for (int turn = 0; turn < TILE * SLAB / GROUP_SIZE; ++turn) {                  \
    const int e = turn * GROUP_SIZE + ITEM;                                             \
    const int d = k_stride == 1 ? e % SLAB : e / TILE;                                  \
    const int p = k_stride == 1 ? e / SLAB : e % TILE;                                  \
    slab[d][p] = first + p < size && done + d < k                                       \
                     ? LOAD(x, x##_at + (first + p) * stride + (done + d) * k_stride)   \
                     : 0;                                                               \
  }
SHARED T a_slab[SLAB][TILE + 1];
SHARED T b_slab[SLAB][TILE + 1];
const Index block = GROUP;
$0
const Index top = tile1 * TILE, left = tile2 * TILE;
const int row = ITEM / SIDE, column = ITEM % SIDE;
T sums[4][4] = {{0}};
for (Index done = 0; done < k; done += SLAB) {
  FETCH(a_slab, a, top, m, a_row_stride, a_column_stride)
  FETCH(b_slab, b, left, n, b_column_stride, b_row_stride)
  BARRIER;
  UNROLL for (int d = 0; d < SLAB; ++d) {
    UNROLL for (int r = 0; r < 4; ++r) {
      UNROLL for (int c = 0; c < 4; ++c) {
        sums[r][c] = fma(a_slab[d][row + r * SIDE], b_slab[d][column + c * SIDE], sums[r][c]);
      }
    }
  }
  BARRIER;
}
UNROLL for (int r = 0; r < 4; ++r) {
  UNROLL for (int c = 0; c < 4; ++c) {
    const Index i = top + row + r * SIDE, j = left + column + c * SIDE;
    if (i < m && j < n) STORE(y, y_at + i * y_row_stride + j * y_column_stride, sums[r][c]);
  }
}
)cl";
static_assert(kProductTile * kProductTile == 4 * 4 * kGroupSize);

constexpr int kSmallTile = 16;
constexpr int kSmallSlab = 128;

// For products too small to fill a GPU, where only latency counts. The tiles are small, so that
// there are many groups, and each group cuts the sum into 16 slices, which its items take side by
// side, 4 by 4 elements each. The next slab is on its way while they do. At the end, each item adds
// up the slices of one element.
constexpr std::string_view kSmallProductText = R"cl(
#define TURNS (TILE * SLAB / GROUP_SIZE)
#define SLICES (GROUP_SIZE / 16)
#define PITCH (SLAB + 4)
#define PREPARE(x, first, size, stride, k_stride)                                           \
  const int x##_along = k_stride == 1;                                                      \
  const int x##_p = x##_along ? ITEM / SLAB : ITEM % TILE;                                  \
  const int x##_d = x##_along ? ITEM % SLAB : ITEM / TILE;                                  \
  const Index x##_left = size - first - x##_p;                                              \
  const i64 x##_step = x##_along ? (i64)stride * (GROUP_SIZE / SLAB)                        \
                                 : (i64)k_stride * (GROUP_SIZE / TILE);                     \
  GLOBAL const x##_stored* x##_from =                                                       \
      x + x##_at + (i64)(first + x##_p) * stride + (i64)x##_d * k_stride;                   \
  x##_stored x##_next[TURNS];
#define FETCH(x, k_stride, done) {                                                          \
  const Index deeper = k - (done) - x##_d;                                                  \
  const Index turns = deeper <= 0 || x##_left <= 0 ? 0                                      \
                      : x##_along ? (x##_left - 1) / (GROUP_SIZE / SLAB) + 1                \
                                  : (deeper - 1) / (GROUP_SIZE / TILE) + 1;                 \
  GLOBAL const x##_stored* from = x##_from;                                                 \
  UNROLL_ALL for (int turn = 0; turn < TURNS; ++turn, from += x##_step) {                   \
    x##_next[turn] = turn < turns ? *from : 0;                                              \
  }                                                                                         \
  x##_from += (i64)k_stride * SLAB;                                                         \
}
#define SHARE(x, first)                                                                     \
  UNROLL_ALL for (int turn = 0; turn < TURNS; ++turn) {                                     \
    const int step = x##_along ? GROUP_SIZE / SLAB * PITCH : GROUP_SIZE / TILE;             \
    slabs[(first + x##_p) * PITCH + x##_d + turn * step] = x##_widen(x##_next[turn]);       \
  }
SHARED T slabs[2 * TILE * PITCH] __attribute__((aligned(16)));
const Index block = GROUP;
$0
const Index top = tile1 * TILE, left = tile2 * TILE;
PREPARE(a, top, m, a_row_stride, a_column_stride)
PREPARE(b, left, n, b_column_stride, b_row_stride)
FETCH(a, a_column_stride, 0)
FETCH(b, b_row_stride, 0)
const Index down = top + ITEM / TILE, across = left + ITEM % TILE;
const Index i = y_at + LEAST(down, m - 1) * y_row_stride + LEAST(across, n - 1) * y_column_stride;
$1
const int slice = ITEM / 16, row = ITEM / 4 % 4, column = ITEM % 4;
T sums[4][4] = {{0}};
for (Index done = 0; done < k; done += SLAB) {
  SHARE(a, 0)
  SHARE(b, TILE)
  BARRIER;
  if (done + SLAB < k) {
    FETCH(a, a_column_stride, done + SLAB)
    FETCH(b, b_row_stride, done + SLAB)
  }
  UNROLL for (int step = 0; step < SLAB / SLICES; ++step) {
    const int d = slice * (SLAB / SLICES) + step;
    UNROLL_ALL for (int r = 0; r < 4; ++r) {
      UNROLL_ALL for (int c = 0; c < 4; ++c) {
        sums[r][c] = fma(slabs[(row + 4 * r) * PITCH + d],
                         slabs[(TILE + column + 4 * c) * PITCH + d], sums[r][c]);
      }
    }
  }
  BARRIER;
}
UNROLL_ALL for (int r = 0; r < 4; ++r) {
  UNROLL_ALL for (int c = 0; c < 4; ++c) {
    slabs[slice * (GROUP_SIZE + 4) + (row + 4 * r) * TILE + column + 4 * c] = sums[r][c];
  }
}
BARRIER;
T r0 = 0;
UNROLL_ALL for (int s = 0; s < SLICES; ++s) r0 += slabs[s * (GROUP_SIZE + 4) + ITEM];
$2
if (down < m && across < n) STORE(y, i, $3);
)cl";
static_assert(kSmallTile * kSmallTile == kGroupSize);

int64_t& RowStride(Matrices& x) { return x.strides[x.strides.size() - 2]; }
int64_t& ColumnStride(Matrices& x) { return x.strides.back(); }

// The same product, as transpose(y) = transpose(b) * transpose(a).
void TransposeProduct(Product& p) {
  std::swap(p.m, p.n);
  std::swap(p.a, p.b);
  for (Matrices* x : {&p.a, &p.b, &p.y}) std::swap(RowStride(*x), ColumnStride(*x));
}

// Merges the axes of the batch with one another, and with the rows where they share one `b`.
void MergeBatch(Product& p) {
  Shape shape = p.batch;
  shape.push_back(p.m);
  Strides strides[] = {p.a.strides, p.b.strides, p.y.strides};
  for (Strides& each : strides) each.pop_back();
  strides[1].back() = 0;
  CollapseAxes(shape, absl::MakeSpan(strides));
  if (shape.empty() || strides[1].back() != 0) {
    shape.push_back(1);
    for (Strides& each : strides) each.push_back(0);
  }
  strides[1].back() = RowStride(p.b);
  for (int i = 0; Matrices * x : {&p.a, &p.b, &p.y}) {
    strides[i].push_back(ColumnStride(*x));
    x->strides = std::move(strides[i++]);
  }
  p.m = shape.back();
  p.batch.assign(shape.begin(), shape.end() - 1);
}

// The layout as a vendor takes it, if there is one. An axis of size 1 may be given any stride.
std::optional<MatrixLayout> VendorLayout(Matrices& x, int64_t rows, int64_t columns) {
  const int64_t down = RowStride(x);
  const int64_t across = ColumnStride(x);
  if ((across == 1 || columns == 1) && (down >= columns || rows == 1)) {
    return MatrixLayout{0, rows == 1 ? columns : down, 1};
  }
  if ((down == 1 || rows == 1) && across >= rows) return MatrixLayout{0, 1, across};
  return std::nullopt;
}

bool MultiplyByVendor(Steps& steps, Product p) {
  const std::optional<MatrixLayout> a = VendorLayout(p.a, p.m, p.k);
  const std::optional<MatrixLayout> b = VendorLayout(p.b, p.k, p.n);
  const std::optional<MatrixLayout> y = VendorLayout(p.y, p.m, p.n);
  const DType dtype = p.y.start.dtype;
  if (!a || !b || !y || y->column_stride != 1 || dtype == DType::kFloat64) return false;

  GemmShape shape = {dtype, 1, p.m, p.n, p.k, *a, *b, *y};
  shape.y.batch_stride = p.m * y->row_stride;
  if (!p.batch.empty()) {
    const auto longest = std::ranges::max_element(p.batch) - p.batch.begin();
    shape.batch = std::exchange(p.batch[longest], 1);
    shape.a.batch_stride = p.a.strides[longest];
    shape.b.batch_stride = p.b.strides[longest];
    shape.y.batch_stride = p.y.strides[longest];
  }
  const int64_t calls = NumElements(p.batch);
  if (calls > kMostGemmCalls) return false;
  const std::optional<Routine> routine = steps.Accept(steps.vendor().Gemm(shape));
  if (!routine) return false;

  const Strides digits = RowMajorStrides(p.batch);
  for (int64_t call = 0; call < calls; ++call) {
    const auto start_of = [&](const Matrices& x) {
      int64_t offset = 0;
      for (size_t axis = 0; axis < p.batch.size(); ++axis) {
        offset += call / digits[axis] % p.batch[axis] * x.strides[axis];
      }
      return x.start.From(offset);
    };
    steps.Call(*routine, {start_of(p.a), start_of(p.b), start_of(p.y)});
  }
  return true;
}

Shape TilesOf(const Product& p, int tile) {
  return {NumElements(p.batch), DivideUp(p.m, tile), DivideUp(p.n, tile)};
}

// Declares the product, and returns statements that find the tile of group number `block`.
std::string FindTile(Emitter& emitter, Product p, int tile) {
  emitter.Define("TILE", absl::StrCat(tile));
  emitter.Size("m", p.m);
  emitter.Size("n", p.n);
  emitter.Size("k", p.k);
  std::vector<Emitter::Walk> walks;
  for (const auto& [name, x] : {std::pair{"a", &p.a}, {"b", &p.b}, {"y", &p.y}}) {
    emitter.Pointer(name, x->start);
    emitter.Size(absl::StrCat(name, "_row_stride"), RowStride(*x));
    emitter.Size(absl::StrCat(name, "_column_stride"), ColumnStride(*x));
    walks.push_back({absl::StrCat(name, "_at"), {x->strides.begin(), x->strides.end() - 2}});
  }
  const std::string coordinates = emitter.Coordinates("block", "tile", TilesOf(p, tile));
  return coordinates + emitter.Locate("tile0", p.batch, std::move(walks));
}

void MultiplyByTiles(Steps& steps, const Product& p) {
  Emitter emitter(p.y.start.dtype);
  const std::string find_tile = FindTile(emitter, p, kProductTile);
  steps.Launch(std::move(emitter), NumElements(TilesOf(p, kProductTile)),
               absl::Substitute(kProductText, find_tile));
}

// Whether one launch of small tiles beats the vendor's launches and a pass for the epilogue. Its
// time goes by how many slabs a compute unit has to get through. In 16 bits the vendor has tensor
// cores, and catches up sooner.
bool IsSmall(const GpuLimits& limits, const Product& p) {
  const DType dtype = p.y.start.dtype;
  if (limits.is_processor || dtype == DType::kFloat64) return false;
  const int64_t groups = DivideUp(NumElements(TilesOf(p, kSmallTile)), limits.compute_units);
  return groups * DivideUp(p.k, kSmallSlab) <= (dtype == DType::kFloat32 ? 9 : 3);
}

void MultiplySmall(Steps& steps, const Product& p, const OpContext* whole) {
  Emitter emitter(p.y.start.dtype);
  emitter.Define("SLAB", absl::StrCat(kSmallSlab));
  const std::string find_tile = FindTile(emitter, p, kSmallTile);
  const auto [loads, statements, value] =
      whole != nullptr ? WriteEpilogue(emitter, *whole) : EpilogueText{.value = "r0"};
  steps.Launch(std::move(emitter), NumElements(TilesOf(p, kSmallTile)),
               absl::Substitute(kSmallProductText, find_tile, loads, statements, value));
}

// A dense operand, as it is seen after its permutation.
struct PermutedView {
  PermutedView(const Shape& stored, Dims permutation)
      : shape(permutation.empty() ? stored : Permute(stored, permutation)),
        strides(permutation.empty() ? RowMajorStrides(stored)
                                    : Permute(RowMajorStrides(stored), permutation)) {}

  // Adds an axis of size 1 that has `later` axes after it.
  void AddAxis(int later) {
    shape.insert(shape.end() - later, 1);
    strides.insert(strides.end() - later, 0);
  }

  Matrices Over(Shape batch, Operand start) const {
    batch.insert(batch.end(), shape.end() - 2, shape.end());
    return {start, BroadcastStrides(shape, strides, batch)};
  }

  Shape shape;
  Strides strides;
};

void BuildMatMul(Steps& steps, const OpContext& op) {
  const bool fused = op.def->name == "plait.MatMul";
  const auto permutation = [&](std::string_view name) {
    return fused ? Dims(op.attrs.IntList(name)) : Dims();
  };
  PermutedView a(op.shape(0), permutation("perm_a"));
  PermutedView b(op.shape(1), permutation("perm_b"));
  PermutedView y(op.output().shape, InversePermutation(permutation("perm_y")));
  // A vector is a column on the right, and a row on the left.
  if (b.shape.size() == 1) {
    for (PermutedView* view : {&b, &y}) view->AddAxis(0);
  }
  if (a.shape.size() == 1) {
    for (PermutedView* view : {&a, &y}) view->AddAxis(1);
  }
  const Shape batch(y.shape.begin(), y.shape.end() - 2);
  Multiply(steps,
           {batch, y.shape[batch.size()], y.shape.back(), a.shape.back(),
            a.Over(batch, Input(op, 0)), b.Over(batch, Input(op, 1)), y.Over(batch, Output(op))},
           &op);
}

bool MultipliesFloats(const OpContext& op) { return IsFloat(op.dtype(0)); }

}  // namespace

void Multiply(Steps& steps, Product product, const OpContext* whole) {
  if (product.n > 1 && ColumnStride(product.y) != 1) TransposeProduct(product);
  MergeBatch(product);
  if (IsSmall(steps.limits(), product)) return MultiplySmall(steps, product, whole);
  if (!MultiplyByVendor(steps, product)) MultiplyByTiles(steps, product);
  if (whole != nullptr) ApplyEpilogue(steps, *whole);
}

void AddMatMul(std::vector<DeviceKernel>& table) {
  table.push_back({"MatMul", BuildMatMul, MultipliesFloats});
  table.push_back({"plait.MatMul", BuildMatMul, MultipliesFloats});
}

}  // namespace plait::gpu
