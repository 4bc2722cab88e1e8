#include "ops/op_context.h"

#include "absl/strings/str_cat.h"

namespace plait {

std::string OpContext::Describe(int i) const {
  const std::string_view name = inputs[i]->name;
  if (name.empty()) return absl::StrCat("input ", i, " is ", type(i).ToString());
  return absl::StrCat("\"", name, "\" is ", type(i).ToString());
}

}  // namespace plait
