#include <algorithm>
#include <utility>

#include "device/error.h"
#include "ops/reference/bytes.h"
#include "ops/reference/families.h"
#include "ops/reference/view.h"

namespace plait::reference {
namespace {

std::unique_ptr<Kernel> CreateMergeRows(const OpContext& op) {
  using Entry = std::pair<int64_t, int64_t>;  // An index, and where it is in the list.
  const int64_t size = op.attrs.Int("size");
  const int64_t count = op.type(0).elements();
  const int64_t width = op.type(1).elements() / count;
  const int64_t row_bytes = op.type(1).bytes() / count;
  const View<double> view(op.type(1));
  return MakeKernel({.scratch_bytes = count * int64_t{sizeof(Entry)}}, [=](const KernelArgs& args) {
    const absl::Span<Entry> entries(static_cast<Entry*>(args.scratch), count);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = args.input<int64_t>(0)[i];
      if (index < -size || index >= size) return Invalid("index ", index, " is out of range");
      entries[i] = {index < 0 ? index + size : index, i};
    }
    std::ranges::sort(entries);

    int64_t merged = 0;
    for (const Entry* run = entries.begin(); run != entries.end(); ++merged) {
      const Entry* end =
          std::find_if(run, entries.cend(), [&](Entry e) { return e.first != run->first; });
      args.output<int64_t>(0)[merged] = run->first;
      if (end - run == 1) {
        CopyBytes(args.output<char>(1) + merged * row_bytes,
                  args.input<char>(1) + run->second * row_bytes, row_bytes);
      } else {
        ForEachChunk(width, [&](int64_t first, int64_t n) {
          Chunk<double> sums;
          Chunk<double> row;
          std::fill_n(sums.data(), n, 0);
          for (const Entry* entry = run; entry != end; ++entry) {
            view.Read(args.input(1), entry->second * width + first, n, row.data());
            for (int64_t i = 0; i < n; ++i) sums[i] += row[i];
          }
          view.Write(args.output(1), merged * width + first, n, sums.data());
        });
      }
      run = end;
    }
    std::fill(args.output<int64_t>(0) + merged, args.output<int64_t>(0) + count, size);
    FillBytes(args.output<char>(1) + merged * row_bytes, (count - merged) * row_bytes, nullptr, 1);
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> CreateSpreadRows(const OpContext& op) {
  const int64_t size = op.attrs.Int("size");
  return MakeKernel({}, [size, count = op.type(0).elements(),
                         row_bytes = op.output().bytes() / size](const KernelArgs& args) {
    FillBytes(args.output<char>(), size * row_bytes, nullptr, 1);
    const auto* rows = args.input<int64_t>(0);
    for (int64_t i = 0; i < count && rows[i] < size; ++i) {
      CopyBytes(args.output<char>() + rows[i] * row_bytes, args.input<char>(1) + i * row_bytes,
                row_bytes);
    }
  });
}

}  // namespace

void RegisterRowKernels(std::vector<KernelDef>& kernels) {
  kernels.push_back({"plait.MergeRows", CreateMergeRows});
  kernels.push_back({"plait.SpreadRows", CreateSpreadRows});
}

}  // namespace plait::reference
