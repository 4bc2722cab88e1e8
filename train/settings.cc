#include "train/settings.h"

#include <charconv>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "device/error.h"
#include "formats/elements.h"

namespace plait {
namespace {

class Checksum {
 public:
  Checksum& Add(std::string_view bytes) {
    crc_ = absl::ExtendCrc32c(crc_, bytes);
    return *this;
  }
  Checksum& Add(const Tensor& tensor) {
    if (tensor.dtype() != DType::kString) return Add(BytesOf(tensor));
    for (std::string_view text : tensor.span<std::string_view>()) Add(text).Add("\n");
    return *this;
  }
  std::string ToString() const {
    return absl::StrFormat("checksum %08x", static_cast<uint32_t>(crc_));
  }

 private:
  absl::crc32c_t crc_{0};
};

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

Metadata Fingerprints(const Trainee& trainee, const DataSet& set) {
  Checksum model;
  for (const NamedTensor& constant : trainee.program.constants) model.Add(constant.value);
  for (const StateVariable& state : trainee.program.state) {
    if (state.initial) model.Add(*state.initial);
  }
  for (const Op& op : trainee.program.blocks.front().ops) {
    model.Add(op.type).Add(absl::StrJoin(op.inputs, ",")).Add(op.attrs.ToString());
    for (const Attribute& attribute : op.attrs.all()) {
      if (const auto* value = std::get_if<Tensor>(&attribute.value)) model.Add(*value);
    }
  }
  Metadata prints = {{"the model", model.ToString()}};
  const std::vector<Input> inputs = trainee.Inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& values = set.columns[i].values;
    prints[absl::StrCat("the data for \"", absl::CHexEscape(inputs[i].name), "\"")] =
        absl::StrCat(values.type().ToString(), ", ", Checksum().Add(values).ToString());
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
