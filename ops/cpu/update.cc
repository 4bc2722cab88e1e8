// The optimizers' updates, and the check that a gradient is finite.

#include "ops/update.h"

#include <algorithm>
#include <atomic>

#include "device/error.h"
#include "ops/cpu/families.h"
#include "ops/cpu/work.h"

namespace plait::cpu {
namespace {

class Updater {
 public:
  Updater(const OpContext& op, void (*rule)(const UpdateRun&), int tasks)
      : rule_(rule), updated_(op.num_outputs), tasks_(tasks), elements_(op.output().elements()) {
    if (!op.has_input(updated_ + update::kRows)) return;
    listed_ = op.type(updated_ + update::kRows).elements();
    width_ = elements_ / op.shape(0)[0];
  }

  void operator()(const KernelArgs& args) const {
    RunTasks(args, tasks_, [&](int task) {
      if (width_ > 0) return UpdateRows(args, Share(elements_ / width_, task, tasks_));
      const Range share = Share(elements_, task, tasks_, kLineWords);
      Apply(args, share, Gradient(args) + share.begin);
    });
  }

 private:
  const float* Gradient(const KernelArgs& args) const {
    return args.input<float>(updated_ + update::kGradient);
  }
  const float* Factors(const KernelArgs& args) const {
    return args.input<float>(updated_ + update::kFactors);
  }

  void Apply(const KernelArgs& args, Range elements, const float* gradient) const {
    UpdateRun run = {.gradient = gradient, .factors = Factors(args), .count = elements.size()};
    for (int i = 0; i < updated_; ++i) {
      run.before[i] = args.input<float>(i) + elements.begin;
      run.after[i] = args.output<float>(i) + elements.begin;
    }
    if (run.count > 0) rule_(run);
  }

  // A row that is not listed has a gradient of zero. Only plain descent then leaves it alone.
  void UpdateRows(const KernelArgs& args, Range rows) const {
    const bool others_stay =
        updated_ == 1 && Factors(args)[update::kDecay] == 0 && args.input(0) == args.output();
    const auto* list = args.input<int64_t>(updated_ + update::kRows);
    for (int64_t i = std::lower_bound(list, list + listed_, rows.begin) - list;; ++i) {
      const int64_t next = i < listed_ ? std::min(list[i], rows.end) : rows.end;
      if (!others_stay) Apply(args, {rows.begin * width_, next * width_}, nullptr);
      if (next == rows.end) return;
      rows.begin = next + 1;
      Apply(args, {next * width_, rows.begin * width_}, Gradient(args) + i * width_);
    }
  }

  void (*rule_)(const UpdateRun&);
  int updated_;
  int tasks_;
  int64_t elements_;
  int64_t listed_ = 0;
  int64_t width_ = 0;  // Of a row, if the gradient is a list of them.
};

template <auto Simd::* kRule>
KernelOr CreateUpdate(const OpContext& op, const Kernels& kernels) {
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(traits, Updater(op, kernels.simd().*kRule, traits.tasks));
}

KernelOr CreateRequireFinite(const OpContext& op, const Kernels& kernels) {
  const KernelTraits traits = kernels.TraitsFor(op);
  return MakeKernel(traits, [all_finite = kernels.simd().all_finite, count = op.type(0).elements(),
                             failure = Invalid(op.attrs.String("message")),
                             tasks = traits.tasks](const KernelArgs& args) {
    std::atomic<bool> finite = true;
    RunTasks(args, tasks, [&](int task) {
      const Range share = Share(count, task, tasks, kLineWords);
      if (!all_finite(args.input<float>(0) + share.begin, share.size())) finite = false;
    });
    *args.output<bool>() = true;
    return finite ? absl::OkStatus() : failure;
  });
}

}  // namespace

void AddUpdates(std::vector<TunedKernel>& table) {
  table.push_back({"plait.SgdUpdate", CreateUpdate<&Simd::sgd>, IsFloat32});
  table.push_back({"plait.MomentumUpdate", CreateUpdate<&Simd::momentum>, IsFloat32});
  table.push_back({"plait.AdamUpdate", CreateUpdate<&Simd::adam>, IsFloat32});
  table.push_back({"plait.RequireFinite", CreateRequireFinite, IsFloat32});
}

}  // namespace plait::cpu
