#include <cstdint>
#include <vector>

#include "api/c/testing.h"
#include "plait/builder.hpp"

namespace plait {
namespace {

using ::testing::ElementsAre;
using Indices = std::vector<int64_t>;

// Returns `a * [1, 10, 100]`, and the transposition of `a`.
Session SparseProductSession() {
  const Builder b(21);
  const std::string a = b.Input("a", PLAIT_FLOAT32, {PLAIT_ANY, 3}, InputKind::kSparse);
  b.Output(b.Op("MatMul", {a, b.Constant(std::vector<float>{1, 10, 100})}));
  b.Output(b.Op("Transpose", {a}));
  return Session(b.Build());
}

TEST(SparseTensors, GoInAndComeOut) {
  const Session session = SparseProductSession();
  EXPECT_TRUE(session.GetFunction().is_sparse(0));
  const Tensor values = Tensor::Of<float>({3}, {1, 2, 4});
  const Tensor csr = Tensor::Csr(2, 3, Tensor::Of<int32_t>({3}, {0, 0, 3}),
                                 Tensor::Of<int64_t>({3}, {2, 0, 2}), values);
  EXPECT_TRUE(csr.parts().indptr.has_value());
  for (const Tensor& a :
       {csr, Tensor::Coo({2, 3}, Tensor::Of<int32_t>({3}, {5, 3, 5}), values),
        Tensor::Coo({2, 3}, Tensor::Of<int64_t>({3, 2}, {1, 2, 1, 0, 1, 2}), values)}) {
    const Tensors results = session.GetFunction().Run({a});
    EXPECT_THAT(Values(results[0]), ElementsAre(0, 502));
    EXPECT_EQ(results[1].dtype(), PLAIT_SPARSE);
    EXPECT_THAT(results[1].shape(), ElementsAre(3, 2));
    const SparseParts parts = results[1].parts();
    EXPECT_FALSE(parts.indptr.has_value());
    EXPECT_THAT(Indices(parts.indices.data<int64_t>(), parts.indices.data<int64_t>() + 6),
                ElementsAre(2, 1, 0, 1, 2, 1));
    EXPECT_THAT(Values(parts.values), ElementsAre(1, 2, 4));
    EXPECT_NE(parts.values.bytes(), values.bytes());
  }
}

TEST(SparseTensors, MayBeConstants) {
  const Builder b(21);
  const std::vector<float> values = {2, 3};
  const std::string x = b.Input("x");
  b.Output(b.Op("MatMul", {b.Constant(Literal::Coo({2, 2}, Indices{3, 1}, values)), x}));
  b.Output(
      b.Op("MatMul", {x, b.Constant(Literal::Csr(2, 2, Indices{0, 2, 2}, Indices{1, 0}, values))}));
  const Tensors results = Session(b.Build()).GetFunction().Run({Pair(1, 10)});
  EXPECT_THAT(Values(results[0]), ElementsAre(30, 20));
  EXPECT_THAT(Values(results[1]), ElementsAre(3, 2));
}

TEST(SparseTensors, AreCheckedWhenMadeAndAgainWhenUsed) {
  const Tensor indptr = Tensor::Of<int64_t>({2}, {0, 2}),
               columns = Tensor::Of<int64_t>({2}, {0, 2});
  const auto invalid = [](const char* words) { return Fails(PLAIT_INVALID_ARGUMENT, words); };
  EXPECT_THAT([&] { Tensor::Csr(1, 2, indptr, columns, Pair(1, 2)); }, invalid("column index 2"));
  EXPECT_THAT([&] { Tensor::Csr(2, 3, indptr, columns, Pair(1, 2)); }, invalid("indptr"));
  EXPECT_THAT([&] { Tensor::Coo({2}, columns, Pair(1, 2)); }, invalid("linear index 2"));
  EXPECT_THAT([&] { Tensor::Coo({}, columns, Pair(1, 2)); }, invalid("1 to 32 axes"));
  EXPECT_THAT([&] { Tensor::Coo({3}, Tensor::Placeholder(PLAIT_INT64, {2}), Pair(1, 2)); },
              invalid("no memory"));
  EXPECT_THAT([&] { Pair(1, 2).parts(); }, invalid("expected sparse"));

  const Session session = SparseProductSession();
  const Tensor a = Tensor::Csr(1, 3, indptr, columns, Pair(1, 2));
  columns.data<int64_t>()[1] = -1;
  EXPECT_THAT([&] { session.GetFunction().Run({a}); },
              invalid("input \"a\": column index -1 of entry 1 is out of range"));
  EXPECT_THAT([&] { session.GetFunction().Run({Pair(1, 2)}); }, invalid("wrong kind"));
}

}  // namespace
}  // namespace plait
