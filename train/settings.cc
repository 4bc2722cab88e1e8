#include "train/settings.h"

#include <charconv>
#include <string_view>

#include "absl/strings/escaping.h"
#include "api/checksum.h"
#include "device/error.h"

namespace plait {
namespace {

// Each rank reads its share, and a few samples that all read, to see that they have the same file.
absl::StatusOr<Checksum> ChecksumOf(const Column& column, Ranks* ranks) {
  if (ranks == nullptr) return Checksum().Add(column.values);
  const auto share = [&](int rank) {
    const Share::Range range = Share{rank, ranks->size()}.Of(column.samples());
    return column.values.Slice(0, range.begin, range.count);
  };
  constexpr int64_t kCommonSamples = 64;
  Checksum common;
  for (int64_t i = 0; i < column.samples(); i += column.samples() / kCommonSamples + 1) {
    common.Add(column.values.Slice(0, i, 1));
  }
  ASSIGN_OR_RETURN(const std::vector<int64_t> parts,
                   ranks->Meet(absl::StrCat("given data of ", column.values.type().ToString(),
                                            " whose samples have ", common.ToString()),
                               absl::OkStatus(), Checksum().Add(share(ranks->rank())).value()));
  Checksum whole;
  for (int rank = 0; rank < ranks->size(); ++rank) whole.Add(parts[rank], share(rank).bytes());
  return whole;
}

}  // namespace

std::string ExactText(double x) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), x).ptr};
}

Metadata RecipeSettings(const LossSite& site, const OptimizerOptions& optimizer,
                        absl::Span<const Weight> weights) {
  const ParameterGroup& group = optimizer.groups.front();
  Metadata settings = {{"--loss", std::string(Name(site.objective.loss))},
                       {"--output", absl::CHexEscape(site.output)},
                       {"--optimizer", std::string(Name(optimizer.kind))},
                       {"--lr", ExactText(group.learning_rate)},
                       {"--weight-decay", ExactText(group.weight_decay)},
                       {"--momentum", ExactText(group.momentum)}};
  if (optimizer.max_gradient_norm)
    settings["--clip-norm"] = ExactText(*optimizer.max_gradient_norm);
  if (site.objective.loss == Loss::kCrossEntropy) {
    settings["--class-axis"] = absl::StrCat(site.objective.class_axis);
  }
  Checksum names;
  int count = 0;
  for (const Weight& weight : weights) {
    if (weight.treatment == Treatment::kFrozen || weight.treatment == Treatment::kConstant)
      continue;
    names.Add(weight.name).Add("\n");
    ++count;
  }
  settings["--freeze"] = absl::StrCat(count, " tensors left to change, ", names.ToString());
  return settings;
}

absl::StatusOr<Metadata> Fingerprints(const Trainee& trainee, const DataSet& set, Ranks* ranks) {
  Checksum model;
  for (const NamedTensor& constant : trainee.program.constants) model.Add(constant.value);
  for (const StateVariable& state : trainee.program.state) {
    if (state.initial) model.Add(*state.initial);
  }
  for (const Op& op : trainee.program.blocks.front().ops) model.Add(op);
  Metadata prints = {{"the model", model.ToString()}};
  const std::vector<Input> inputs = trainee.Inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    ASSIGN_OR_RETURN(const Checksum data, ChecksumOf(set.columns[i], ranks));
    prints[absl::StrCat("the data for \"", absl::CHexEscape(inputs[i].name), "\"")] =
        absl::StrCat(set.columns[i].values.type().ToString(), ", ", data.ToString());
  }
  return prints;
}

absl::Status CheckSameSettings(const Metadata& saved, const Metadata& current) {
  const auto value = [](const Metadata& settings, const std::string& name) -> std::string_view {
    const auto found = settings.find(name);
    return found == settings.end() ? std::string_view("not given") : found->second;
  };
  Metadata all = saved;
  all.insert(current.begin(), current.end());
  std::string differences;
  for (const auto& [name, any] : all) {
    if (value(saved, name) == value(current, name)) continue;
    absl::StrAppend(&differences, "\n  ", name, ": was ", value(saved, name), "; is now ",
                    value(current, name));
  }
  if (differences.empty()) return absl::OkStatus();
  return Invalid("cannot resume, since it was made with other data or settings:", differences);
}

}  // namespace plait
