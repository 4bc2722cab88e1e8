#include "report/profile_text.h"

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace plait {
namespace {

constexpr size_t kMostOps = 20;
constexpr size_t kMostTypes = 8;

std::string Rate(double amount, double nanos) {
  if (amount == 0 || nanos == 0) return "-";
  return absl::StrFormat("%.*f",
                         amount / nanos < 10    ? 2
                         : amount / nanos < 100 ? 1
                                                : 0,
                         amount / nanos);
}

using Row = std::vector<std::string>;
constexpr size_t kFigures = 5;

Row Figures(const OpTime& time, double total_nanos) {
  return {absl::StrFormat("%.1f%%", total_nanos == 0 ? 0 : 100 * time.nanos / total_nanos),
          TimeText(time.nanos), absl::StrFormat("%.0f", time.calls), Rate(time.flops, time.nanos),
          Rate(time.bytes, time.nanos)};
}

// The figures are aligned on the right, and the rest on the left.
std::string Table(absl::Span<const std::string> headings, std::vector<Row> rows) {
  rows.insert(rows.begin(), {"share", "time", "calls", "GFLOP/s", "GB/s"});
  rows[0].insert(rows[0].end(), headings.begin(), headings.end());
  std::vector<int> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max<int>(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const bool is_last = i + 1 == row.size();
      absl::StrAppendFormat(&text, "%*s%s",
                            is_last        ? 0
                            : i < kFigures ? widths[i]
                                           : -widths[i],
                            row[i], is_last ? "\n" : "  ");
    }
  }
  return text;
}

void AddTo(OpTime& sum, const OpTime& time) {
  for (auto amount : {&OpTime::calls, &OpTime::nanos, &OpTime::flops, &OpTime::bytes}) {
    sum.*amount += time.*amount;
  }
}

// Those past the first `most` become one row.
template <typename Describe>
std::vector<Row> Rows(absl::Span<const OpTime> times, size_t most, double total_nanos,
                      Describe describe) {
  std::vector<Row> rows;
  OpTime rest;
  for (const OpTime& time : times) {
    if (rows.size() == most) {
      AddTo(rest, time);
      continue;
    }
    Row& row = rows.emplace_back(Figures(time, total_nanos));
    for (const std::string& cell : describe(time)) row.push_back(cell);
  }
  if (times.size() > most) {
    rows.push_back(Figures(rest, total_nanos));
    rows.back().push_back(absl::StrCat("the other ", times.size() - most));
  }
  return rows;
}

}  // namespace

std::string TimeText(double nanos) {
  double amount = nanos;
  for (const char* unit : {"ns", "us", "ms"}) {
    if (amount < 1000) return absl::StrFormat("%.4g %s", amount, unit);
    amount /= 1000;
  }
  return absl::StrFormat("%.4g s", amount);
}

std::string SourcesText(absl::Span<const SourceOp> sources) {
  if (sources.empty()) return "";
  return absl::StrCat(sources[0].name,
                      sources.size() > 1 ? absl::StrCat(" + ", sources.size() - 1, " more") : "");
}

std::string ProfileText(const Inspection& inspection) {
  OpTime total;
  std::map<std::string_view, OpTime> by_type;
  for (const OpTime& time : inspection.times) {
    AddTo(total, time);
    AddTo(by_type.try_emplace(time.type, OpTime{.type = time.type}).first->second, time);
  }
  std::vector<OpTime> types;
  for (const auto& [type, sum] : by_type) types.push_back(sum);
  std::ranges::stable_sort(types, std::greater(), &OpTime::nanos);

  const auto describe_op = [](const OpTime& time) -> Row {
    std::string op = SourcesText(time.sources);
    if (!op.empty() && !time.sources[0].location.empty()) op += " at " + time.sources[0].location;
    const std::string place = time.place == "cpu" ? "" : " on " + time.place;
    return {time.type, time.kernel + place, time.result, op.empty() ? "-" : op};
  };
  return absl::StrCat("ops take ", TimeText(total.nanos), " in all, by their medians over ",
                      inspection.runs, inspection.runs == 1 ? " run\n" : " runs\n",
                      Table({"type", "kernel", "result", "op"},
                            Rows(inspection.times, kMostOps, total.nanos, describe_op)),
                      "\n",
                      Table({"type"}, Rows(types, kMostTypes, total.nanos,
                                           [](const OpTime& sum) { return Row{sum.type}; })));
}

}  // namespace plait
