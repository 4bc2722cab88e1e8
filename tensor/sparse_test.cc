#include "tensor/sparse.h"

#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace plait {
namespace {

using ::testing::ElementsAre;

// [[0, 0, 0], [3, 0, -128], [0, 7, 0]], out of order, with a sum that wraps.
Tensor Unsorted(Shape shape) {
  const SparseArrays arrays = {Tensor::Vector<int8_t>({127, 7, 3, 1}),
                               Tensor::Vector<int64_t>({5, 7, 3, 5})};
  return SparseFromArrays(std::move(shape), arrays).value();
}

TEST(SparseTensor, AddsUpRepeatsWhenMadeDenseOrCanonical) {
  const Tensor sparse = Unsorted({3, 3});
  EXPECT_THAT(DenseFromSparse(AsSparse(sparse))->ToInts(),
              ElementsAre(0, 0, 0, 3, 0, -128, 0, 7, 0));
  const SparseTensor csr = Canonical(AsSparse(sparse)).value();
  EXPECT_THAT(csr.rows.ToInts(), ElementsAre(0, 0, 2, 3));
  EXPECT_THAT(csr.columns.ToInts(), ElementsAre(0, 2, 1));
  EXPECT_THAT(csr.values.ToInts(), ElementsAre(3, -128, 7));
  EXPECT_TRUE(Identical(*MakeSparse(csr), *SparseFromDense(*DenseFromSparse(csr))));
  EXPECT_FALSE(Identical(*MakeSparse(csr), sparse));
}

TEST(SparseTensor, HasCoordinatesOfAnyRank) {
  EXPECT_THAT(CoordinatesOf(AsSparse(Unsorted({8})))->ToInts(), ElementsAre(5, 7, 3, 5));
  EXPECT_THAT(CoordinatesOf(AsSparse(Unsorted({2, 2, 2})))->ToInts(),
              ElementsAre(1, 0, 1, 1, 1, 1, 0, 1, 1, 1, 0, 1));
}

TEST(SparseTensor, ACloneSharesNothing) {
  const Tensor sparse = Unsorted({3, 3}), copy = sparse.Clone().value();
  EXPECT_TRUE(Identical(sparse, copy));
  AsSparse(copy).values.data<int8_t>()[0] = 0;
  EXPECT_FALSE(Identical(sparse, copy));
}

TEST(SparseTensor, AFallingIndptrIsFoundAnywhere) {
  constexpr int32_t kRows = 300;
  for (int32_t row = 1; row < kRows; ++row) {
    std::vector<int32_t> indptr(kRows + 1);
    indptr[row] = row % 2 == 0 ? INT32_MIN : INT32_MAX;
    const Tensor none = Tensor::Vector<int32_t>({});
    EXPECT_THAT(SparseFromArrays({kRows, 1}, {none, none, Tensor::Vector<int32_t>(indptr)})
                    .status()
                    .message(),
                testing::HasSubstr("indptr must never fall"));
  }
}

}  // namespace
}  // namespace plait
