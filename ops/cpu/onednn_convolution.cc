#include "ops/cpu/onednn_convolution.h"

#include <array>
#include <memory>
#include <string>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "device/error.h"
#include "device/fork.h"
#include "oneapi/dnnl/dnnl.hpp"
#include "oneapi/dnnl/dnnl_threadpool.hpp"
#include "ops/cpu/taps.h"

namespace plait::cpu {
namespace {

using Layout = dnnl::memory::desc;
constexpr auto kDnnlFloat = dnnl::memory::data_type::f32;

const dnnl::engine& Engine() {
  static const absl::NoDestructor<dnnl::engine> kEngine(dnnl::engine::kind::cpu, 0);
  return *kEngine;
}

// Lends `tasks` of a pool's threads to one call of oneDNN.
class LentThreads final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  // For this thread's next calls. It has just the one object, since after a call that throws,
  // oneDNN keeps its address and goes on using it.
  static LentThreads& Lend(ThreadPool* pool, int tasks) {
    static thread_local LentThreads lent;
    lent.pool_ = pool;
    lent.tasks_ = tasks;
    lent.forked_ = false;
    return lent;
  }

  int get_num_threads() const override { return tasks_; }
  bool get_in_parallel() const override { return forked_; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)>& body) override {
    forked_ = true;
    RunTasks({.pool = pool_}, count, [&](int i) { body(i, count); });
    forked_ = false;
  }

 private:
  ThreadPool* pool_ = nullptr;
  int tasks_ = 1;
  bool forked_ = false;
};

struct Argument {
  int role;
  const Layout& layout;
  const void* data;
};

// Streams and memory objects are not thread-safe, so each call has its own. It goes through the C
// interface, since the C++ one allocates for every handle.
template <size_t kCount>
absl::Status Execute(const dnnl::primitive& primitive, LentThreads& threads,
                     const Argument (&arguments)[kCount]) {
  dnnl_stream_t stream = nullptr;
  std::array<dnnl_exec_arg_t, kCount> bound = {};
  const absl::Cleanup destroy = [&] {
    for (const dnnl_exec_arg_t& argument : bound) dnnl_memory_destroy(argument.memory);
    dnnl_stream_destroy(stream);
  };
  dnnl_status_t status = dnnl_threadpool_interop_stream_create(&stream, Engine().get(), &threads);
  for (size_t i = 0; i < kCount && status == dnnl_success; ++i) {
    bound[i].arg = arguments[i].role;
    status = dnnl_memory_create(&bound[i].memory, arguments[i].layout.get(), Engine().get(),
                                const_cast<void*>(arguments[i].data));
  }
  if (status == dnnl_success) {
    status = dnnl_primitive_execute(primitive.get(), stream, kCount, bound.data());
  }
  if (status == dnnl_success) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("oneDNN failed with status ", status));
}

template <typename Body>
auto Catching(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const dnnl::error& error) {
    return absl::InternalError(absl::StrCat("oneDNN: ", error.what()));
  }
}

dnnl::memory::dims ToDims(Dims sizes) { return {sizes.begin(), sizes.end()}; }

Layout ImageLayout(const Shape& channels_last) {
  const Shape order = ToChannelsFirst(static_cast<int>(channels_last.size()));
  return {ToDims(Permute(channels_last, order)), kDnnlFloat,
          ToDims(Permute(RowMajorStrides(channels_last), order))};
}

dnnl::memory::dims WeightSizes(const OpContext& op) {
  dnnl::memory::dims sizes = ToDims(op.shape(1));
  if (const int64_t groups = op.attrs.Int("group"); groups > 1) {
    sizes[0] /= groups;
    sizes.insert(sizes.begin(), groups);
  }
  return sizes;
}

// Empty if oneDNN cannot do it.
dnnl::convolution_forward::primitive_desc DescribeConvolution(const OpContext& op) {
  dnnl::memory::dims strides;
  dnnl::memory::dims gaps;
  dnnl::memory::dims before;
  dnnl::memory::dims after;
  for (const WindowAxis& axis : WindowOf(op, Dims(op.shape(1)).subspan(2))) {
    strides.push_back(axis.stride);
    gaps.push_back(axis.dilation - 1);
    before.push_back(axis.pad_begin);
    after.push_back(axis.pad_end);
  }
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  attributes.set_deterministic(true);
  return {Engine(),
          dnnl::prop_kind::forward_inference,
          dnnl::algorithm::convolution_direct,
          ImageLayout(op.shape(0)),
          Layout(WeightSizes(op), kDnnlFloat, dnnl::memory::format_tag::any),
          ImageLayout(op.output().shape),
          strides,
          gaps,
          before,
          after,
          attributes,
          /*allow_empty=*/true};
}

absl::StatusOr<WeightCache::Packed> PackWeights(const OpContext& op, Layout packed,
                                                WeightCache& cache) {
  const std::vector<uint8_t> blob = packed.get_blob();
  const auto reorder = [packed, sizes = WeightSizes(op)](const void* from, void* to) {
    return Catching([&] {
      const Layout plain(sizes, kDnnlFloat, ToDims(RowMajorStrides(sizes)));
      dnnl_threadpool_interop_set_max_concurrency(1);
      LentThreads& alone = LentThreads::Lend(nullptr, 1);
      const auto no_fork = HoldOffForks();
      return Execute(dnnl::reorder({Engine(), plain, Engine(), packed}), alone,
                     {{DNNL_ARG_FROM, plain, from}, {DNNL_ARG_TO, packed, to}});
    });
  };
  return cache.Get(*op.inputs[1], {blob.begin(), blob.end()},
                   static_cast<int64_t>(packed.get_size()), reorder);
}

KernelOr CreateOrThrow(const OpContext& op, const Kernels& kernels) {
  KernelTraits traits = kernels.TraitsFor(op);
  traits.library = "onednn";
  traits.opaque = true;
  // A primitive must be made for as many threads as it will run on.
  dnnl_threadpool_interop_set_max_concurrency(traits.tasks);
  LentThreads::Lend(nullptr, traits.tasks);
  // All sessions share oneDNN's cache, where a child would wait for ever for what was half made.
  auto no_fork = HoldOffForks();
  const auto description = DescribeConvolution(op);
  const std::string_view code = description ? description.impl_info_str() : "";
  if (!code.starts_with("brg") && !code.starts_with("jit")) return nullptr;
  const dnnl::convolution_forward convolution(description);
  no_fork.unlock();
  traits.scratch_bytes = static_cast<int64_t>(description.scratchpad_desc().get_size());
  ASSIGN_OR_RETURN(auto packed, PackWeights(op, description.weights_desc(), kernels.weights()));
  traits.refresh = packed.refresh;

  return MakeKernel(traits, [convolution, packed = packed.buffer, tasks = traits.tasks,
                             x = description.src_desc(), weights = description.weights_desc(),
                             y = description.dst_desc(),
                             scratch = description.scratchpad_desc()](const KernelArgs& args) {
    return Execute(convolution, LentThreads::Lend(args.pool, tasks),
                   {{DNNL_ARG_SRC, x, args.input(0)},
                    {DNNL_ARG_WEIGHTS, weights, packed.handle},
                    {DNNL_ARG_DST, y, args.output()},
                    {DNNL_ARG_SCRATCHPAD, scratch, args.scratch}});
  });
}

}  // namespace

KernelOr CreateOneDnnConvolution(const OpContext& op, const Kernels& kernels) {
  return Catching([&] { return CreateOrThrow(op, kernels); });
}

}  // namespace plait::cpu
