#include <functional>
#include <limits>

#include "ops/axes.h"
#include "ops/reference/extremes.h"
#include "ops/reference/families.h"
#include "ops/reference/lanes.h"
#include "ops/reference/view.h"

namespace plait::reference {
namespace {

// The elements of input 0 that go into one result.
template <typename C>
struct Lane {
  template <typename Total, typename Combine>
  Total Fold(Total total, Combine combine) const {
    view.ForEach(data, first, length, [&](C x) { total = combine(total, static_cast<Total>(x)); });
    return total;
  }

  const View<C>& view;
  const void* data;
  int64_t first, length;
};

// Writes `reduce(lane)` for each lane along `axes`.
template <typename C, typename Reduce>
std::unique_ptr<Kernel> LaneKernel(const OpContext& op, Dims axes, Reduce reduce) {
  using Result = std::invoke_result_t<Reduce, Lane<C>>;
  const int64_t lanes = op.output().elements();
  return MakeKernel({}, [input = View<C>(op.dtype(0), Walk::Lanes(op.shape(0), axes)),
                         output = View<Result>(op.output()), lanes,
                         length = op.type(0).elements() / lanes, reduce](const KernelArgs& args) {
    output.Generate(args.output(), 0, lanes, [&](int64_t lane) {
      return reduce(Lane<C>{input, args.input(0), lane * length, length});
    });
  });
}

template <typename Reduce>
auto Reduction(Reduce reduce) {
  return [reduce](const OpContext& op) {
    return VisitComputeType(
        op.dtype(0), [&]<typename C>() { return LaneKernel<C>(op, *ReducedAxes(op), reduce); });
  };
}

constexpr auto kSum = []<typename C>(Lane<C> lane) {
  return lane.Fold(Wrapping<C>{0}, std::plus());
};

constexpr auto kProduct = []<typename C>(Lane<C> lane) {
  return lane.Fold(Wrapping<C>{1}, std::multiplies());
};

// The mean of integers is exact, and truncated. That of no integers is 0.
constexpr auto kMean = []<typename C>(Lane<C> lane) {
  if constexpr (std::is_integral_v<C>) {
    return static_cast<C>(lane.Fold(__int128{0}, std::plus()) / std::max<int64_t>(lane.length, 1));
  } else {
    return kSum(lane) / static_cast<double>(lane.length);
  }
};

// The least or the greatest value of `dtype`.
template <typename C>
C Bound(DType dtype, bool least) {
  return Visit(dtype, [&]<typename T>() {
    using Limits = std::numeric_limits<std::conditional_t<std::is_integral_v<T>, T, C>>;
    if constexpr (Limits::has_infinity) {
      return static_cast<C>(least ? -Limits::infinity() : Limits::infinity());
    } else {
      return static_cast<C>(least ? Limits::min() : Limits::max());
    }
  });
}

auto Extreme(bool largest) {
  return [largest](const OpContext& op) {
    return VisitComputeType(op.dtype(0), [&]<typename C>() {
      const C start = Bound<C>(op.dtype(0), /*least=*/largest);
      return LaneKernel<C>(op, *ReducedAxes(op), [start, largest](Lane<C> lane) {
        return largest ? lane.Fold(start, kMax) : lane.Fold(start, kMin);
      });
    });
  };
}

auto ArgExtreme(bool largest) {
  return [largest](const OpContext& op) {
    const bool last = op.attrs.Int("select_last_index") != 0;
    return VisitComputeType(op.dtype(0), [&]<typename C>() {
      return LaneKernel<C>(op, {*AxisOf(op)}, [largest, last](Lane<C> lane) {
        const auto wins = [&](C a, C b) { return largest ? kAbove(a, b) : kBelow(a, b); };
        int64_t index = 0;
        int64_t best_index = 0;
        lane.Fold(C{}, [&](C best, C x) {
          if (index == 0 || (last ? !wins(best, x) : wins(x, best))) {
            best = x;
            best_index = index;
          }
          ++index;
          return best;
        });
        return best_index;
      });
    });
  };
}

template <typename C, typename Combine>
std::unique_ptr<Kernel> CumulativeKernel(const OpContext& op, C identity, Combine combine) {
  const bool exclusive = op.attrs.Int("exclusive") != 0;
  const bool reverse = op.attrs.Int("reverse") != 0;
  return TransformLanes<C>(op, (*ListedAxes(op, 1, {}))[0], [=](absl::Span<const C> x, C* y) {
    C total = identity;
    for (size_t step = 0; step < x.size(); ++step) {
      const size_t i = reverse ? x.size() - 1 - step : step;
      const C next = combine(total, x[i]);
      y[i] = exclusive ? total : next;
      total = next;
    }
  });
}

template <typename Combine>
auto Cumulative(int identity, Combine combine) {
  return [=](const OpContext& op) {
    return IsFloat(op.dtype(0)) ? CumulativeKernel<double>(op, identity, combine)
                                : CumulativeKernel<Wrapping<int64_t>>(op, identity, combine);
  };
}

}  // namespace

void RegisterReductionKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"ReduceSum", Reduction(kSum)});
  kernels.push_back({"ReduceProd", Reduction(kProduct)});
  kernels.push_back({"ReduceMean", Reduction(kMean)});
  kernels.push_back({"ReduceMax", Extreme(/*largest=*/true)});
  kernels.push_back({"ReduceMin", Extreme(/*largest=*/false)});
  kernels.push_back({"ArgMax", ArgExtreme(/*largest=*/true)});
  kernels.push_back({"ArgMin", ArgExtreme(/*largest=*/false)});
  kernels.push_back({"CumSum", Cumulative(0, std::plus())});
  kernels.push_back({"CumProd", Cumulative(1, std::multiplies())});
}

}  // namespace plait::reference
