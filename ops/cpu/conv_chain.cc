// A depthwise convolution with the dense one before it, the pointwise one after it, or both. Each
// task takes a band of lines through all of them, so what lies between never leaves its core.

#include "ops/conv_chain.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "device/error.h"
#include "ops/cpu/dense_stage.h"
#include "ops/cpu/depthwise.h"
#include "ops/cpu/families.h"
#include "ops/cpu/pixel_matrices.h"

namespace plait::cpu {
namespace {

// The channels that go from the first stage to the second at a time.
constexpr int64_t kStripChannels = 64;
// Short bands stay in the first caches, but each reads all the weights.
constexpr int64_t kBandPixels = 128;
// A deeper window has better kernels of its own.
constexpr int64_t kDeepestPatch = 64;

struct Stages {
  std::optional<DenseStage> expand;
  Depthwise depthwise;
  std::optional<DenseStage> project;
  int depthwise_shift, project_shift;  // As `ConvChain::shift`.
};

KernelArgs Shifted(KernelArgs args, int inputs) {
  args.inputs += inputs;
  return args;
}

class ChainKernel {
 public:
  ChainKernel(const OpContext& op, const Simd& simd, Stages stages, int64_t channels, int tasks)
      : simd_(simd),
        expand_(std::move(stages.expand)),
        depthwise_(std::move(stages.depthwise)),
        project_(std::move(stages.project)),
        depthwise_shift_(stages.depthwise_shift),
        project_shift_(stages.project_shift),
        input_width_(depthwise_.window()[1].input),
        width_(depthwise_.window()[1].output),
        channels_(channels),
        filters_(op.output().shape.back()),
        tasks_(tasks),
        channel_parts_(CheapestDivisor(tasks, [&](int parts) { return Cycles(parts); })) {
    const int64_t most_lines = DivideUp(depthwise_.lines(), line_parts());
    band_lines_ = EvenPiece(most_lines, std::max<int64_t>(kBandPixels / width_, 1));
    if (expand_) {
      const int64_t panel = expand_->packing().panel_columns;
      strip_ = std::max<int64_t>(kStripChannels / panel, 1) * panel;
      for (int part = 0; part < line_parts(); ++part) {
        InPieces(Share(depthwise_.lines(), part, line_parts()), band_lines_, [&](Range band) {
          ring_lines_ = std::max(ring_lines_, depthwise_.InputLines(band).size());
        });
      }
      // From one band to the next, each strip keeps the lines that the two share.
      const int64_t strips =
          DivideUp(MostChannels(channel_parts_), strip_) + (channel_parts_ > 1 ? 1 : 0);
      ring_step_ = band_lines_ < most_lines ? ring_floats() : 0;
      gathered_at_ = (strips - 1) * ring_step_ + ring_floats();
      filtered_at_ = gathered_at_ + ring_lines_ * input_width_ * expand_->gathered_width();
    }
    sums_at_ = filtered_at_ + (project_ ? band_lines_ * width_ * MostChannels(channel_parts_) : 0);
    task_floats_ = PaddedToLines(sums_at_ + (adds_up() ? most_lines * width_ * filters_ : 0));
  }

  int64_t scratch_bytes() const { return tasks_ * task_floats_ * int64_t{sizeof(float)}; }

  void operator()(const KernelArgs& args) const {
    RunTasks(args, tasks_, [&](int task) { RunShare(args, task); });
    if (adds_up()) RunTasks(args, tasks_, [&](int task) { AddUp(args, task); });
  }

 private:
  int line_parts() const { return tasks_ / channel_parts_; }
  int64_t ring_floats() const { return ring_lines_ * input_width_ * strip_; }
  // Whether tasks each have a part of the last stage's depth.
  bool adds_up() const { return project_ && channel_parts_ > 1; }
  int64_t MostChannels(int parts) const { return simd_.PaddedWidth(DivideUp(channels_, parts)); }

  // What a task takes if the channels are cut into `parts`, and the lines to make up the tasks. A
  // cut between lines has some of the first stage done twice, and all the weights read by each
  // core. One between channels has the input and the results move between cores.
  double Cycles(int parts) const {
    const int64_t lines = DivideUp(depthwise_.lines(), tasks_ / parts);
    const int64_t pixels = lines * width_;
    constexpr int64_t kMostSums = 64 << 10;
    if (parts > 1 && (parts > DivideUp(channels_, simd_.lanes) || pixels * filters_ > kMostSums))
      return std::numeric_limits<double>::infinity();
    const int64_t input_pixels = depthwise_.InputLines({0, lines}).size() * input_width_;
    const int64_t depth = expand_ ? expand_->packing().depth() : 0;
    const int64_t taps = depthwise_.window()[0].kernel * depthwise_.window()[1].kernel;
    const int64_t filters = project_ ? filters_ : 0;
    const int64_t products = input_pixels * depth + pixels * (2 * taps + filters);
    const int64_t moved = input_pixels * (expand_ ? depth : channels_ / parts) +
                          pixels * (project_ ? 2 * filters_ : channels_ / parts);
    return static_cast<double>(MostChannels(parts) * (products + 8 * (depth + filters))) / 32 +
           static_cast<double>(moved) * (1 - 1.0 / parts) / 2;
  }

  Range LinesOf(int task) const {
    return Share(depthwise_.lines(), task / channel_parts_, line_parts());
  }
  // Where `task` puts the results of its lines.
  Target Results(const KernelArgs& args, int task) const {
    if (adds_up() && task % channel_parts_ > 0)
      return {static_cast<float*>(args.scratch) + task * task_floats_ + sums_at_, filters_, 1};
    return {args.output<float>() + LinesOf(task).begin * width_ * filters_, filters_, 1};
  }

  void RunShare(const KernelArgs& args, int task) const {
    const Range lines = LinesOf(task);
    if (lines.size() == 0) return;
    const Range channels = Share(channels_, task % channel_parts_, channel_parts_, simd_.lanes);
    float* scratch = TaskScratch(args, task, tasks_, task_floats_);
    const auto* weights = depthwise_.weights().Get<float>(args);  // The cache keeps them.
    const int64_t first_line = depthwise_.InputLines(lines).begin;
    int64_t expanded = first_line;
    InPieces(lines, band_lines_, [&](Range band) {
      const Target y = Results(args, task).from((band.begin - lines.begin) * width_, 0);
      const Target filtered = project_
                                  ? Target{scratch + filtered_at_, MostChannels(channel_parts_), 1}
                                  : y.from(0, channels.begin);
      const auto filter = [&](Depthwise::Ring x, Range strip) {
        depthwise_.Run(Shifted(args, depthwise_shift_), weights, x, band, strip,
                       filtered.from(0, strip.begin - channels.begin));
      };
      if (expand_) {
        Range fresh = depthwise_.InputLines(band);
        fresh.begin = std::max(fresh.begin, std::exchange(expanded, fresh.end));
        const Source a =
            expand_->Input(args.input<float>(0), InputPixels(fresh), scratch + gathered_at_);
        float* ring = scratch;
        ForEachOverlap(channels, strip_, channels_, [&](Range, Range strip) {
          Expand(args, a, fresh, first_line, strip, ring);
          filter({ring, strip_, first_line, ring_lines_}, strip);
          ring += ring_step_;
        });
      } else {
        filter(depthwise_.Input(args, channels.begin), channels);
      }
      if (project_) {
        project_->Multiply(Shifted(args, project_shift_), {band.begin * width_, band.end * width_},
                           channels, {0, filters_}, filtered, y);
      }
    });
  }

  Range InputPixels(Range lines) const {
    return {lines.begin * input_width_, lines.end * input_width_};
  }

  // Makes `lines` of a strip, from the rows of `a`, in a ring that began with `first_line`.
  void Expand(const KernelArgs& args, Source a, Range lines, int64_t first_line, Range strip,
              float* ring) const {
    for (int64_t line = lines.begin, count = 0; line < lines.end; line += count) {
      const int64_t slot = (line - first_line) % ring_lines_;
      count = std::min(lines.end - line, ring_lines_ - slot);
      expand_->Multiply(args, InputPixels({line, line + count}), {0, expand_->packing().depth()},
                        strip, a.from((line - lines.begin) * input_width_, 0),
                        {ring + slot * input_width_ * strip_, strip_, 1});
    }
  }

  // The tasks that had the same lines share out the pixels.
  void AddUp(const KernelArgs& args, int task) const {
    const int part = task % channel_parts_, leader = task - part;
    const Range lines = LinesOf(task);
    const Range rows = Share(lines.size() * width_, part, channel_parts_);
    if (rows.size() == 0) return;
    for (int other = leader + 1; other < leader + channel_parts_; ++other) {
      simd_.add(Results(args, other).from(rows.begin, 0), Results(args, leader).from(rows.begin, 0),
                rows.size(), filters_);
    }
    const int64_t first = lines.begin * width_;
    project_->ApplyEpilogue(Shifted(args, project_shift_), {first + rows.begin, first + rows.end});
  }

  const Simd& simd_;
  std::optional<DenseStage> expand_;
  Depthwise depthwise_;
  std::optional<DenseStage> project_;
  int depthwise_shift_, project_shift_;
  int64_t input_width_, width_;  // Of the depthwise stage's lines.
  int64_t channels_, filters_;   // Of the depthwise stage, and of the last.
  int tasks_;
  int channel_parts_;
  int64_t band_lines_ = 0;
  int64_t strip_ = 0;
  int64_t ring_lines_ = 1;
  // A task's scratch holds rings of expanded lines, a band of gathered patches, a band of filtered
  // pixels, and its part of the sums.
  int64_t ring_step_ = 0;  // From one strip's ring to the next.
  int64_t gathered_at_ = 0;
  int64_t filtered_at_ = 0;
  int64_t sums_at_ = 0;
  int64_t task_floats_ = 0;
};

// Which stage is the depthwise one, if the kernel takes the chain.
std::optional<int> MiddleOf(const std::vector<OpContext>& stages) {
  const auto fits = [](const OpContext& op) {
    return IsFloat32(op) && op.type(0).rank() == 4 && op.type(0).elements() > 0 &&
           op.output().elements() > 0 && WeightCache::Keeps(*op.inputs[1]) &&
           (op.attrs.Int("group") == 1 || IsDepthwise(op)) && PlanesOfPixels(op).planes() == 1;
  };
  const auto is_depthwise = [](const OpContext& op) { return IsDepthwise(op); };
  if (!std::ranges::all_of(stages, fits) || std::ranges::count_if(stages, is_depthwise) != 1)
    return std::nullopt;
  const int middle = static_cast<int>(std::ranges::find_if(stages, is_depthwise) - stages.begin());
  const int after = static_cast<int>(stages.size()) - middle - 1;
  if (middle > 1 || after > 1 || (after == 1 && !IsPointwise(ConvWindow(stages.back()))))
    return std::nullopt;
  // One column is taken as one line, which cannot be cut into bands.
  if (stages[middle].shape(0)[2] == 1) return std::nullopt;
  const OpContext& first = stages[0];
  if (middle == 1 && !IsPointwise(ConvWindow(first)) &&
      first.type(1).elements() > kDeepestPatch * first.shape(1)[0]) {
    return std::nullopt;
  }
  return middle;
}

bool AcceptsChain(const OpContext& op) { return MiddleOf(ConvChain(op).stages()).has_value(); }

KernelOr CreateChain(const OpContext& op, const Kernels& kernels) {
  const ConvChain chain(op);
  const std::vector<OpContext>& convs = chain.stages();
  const int middle = *MiddleOf(convs);
  KernelTraits traits = kernels.TraitsFor(op);
  ASSIGN_OR_RETURN(Depthwise depthwise, Depthwise::Create(convs[middle], kernels, traits));
  Stages stages = {.depthwise = std::move(depthwise), .depthwise_shift = chain.shift(middle)};
  if (middle > 0) {
    ASSIGN_OR_RETURN(stages.expand, DenseStage::Create(convs.front(), kernels, traits));
  }
  if (middle + 1 < std::ssize(convs)) {
    ASSIGN_OR_RETURN(stages.project, DenseStage::Create(convs.back(), kernels, traits));
    stages.project_shift = chain.shift(middle + 1);
  }

  ChainKernel kernel(op, kernels.simd(), std::move(stages), convs[middle].shape(0).back(),
                     traits.tasks);
  traits.scratch_bytes = kernel.scratch_bytes();
  return MakeKernel(traits, std::move(kernel));
}

}  // namespace

void AddConvChain(std::vector<TunedKernel>& table) {
  table.push_back({"plait.ConvChain", CreateChain, AcceptsChain});
}

}  // namespace plait::cpu
