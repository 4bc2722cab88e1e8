#include "ops/upgrade.h"

#include <utility>

#include "device/error.h"

namespace plait {

int64_t OpsetOf(const Attributes& attrs, int program_opset) {
  const int64_t* own = std::get_if<int64_t>(attrs.Find(kOpsetAttribute));
  return own != nullptr ? *own : program_opset;
}

decltype(OpDef::upgrade) MoveAttrsToInputs(std::string_view type, std::vector<Attribute> moved) {
  return [type, moved = std::move(moved)](OpBuilder& b, int opset,
                                          OpCall call) -> absl::StatusOr<Values> {
    if (call.inputs.size() != 1) {
      return Invalid("expected 1 input in opset ", opset, ", where \"", moved[0].name,
                     "\" is an attribute, but there are ", call.inputs.size());
    }
    for (const auto& [name, model] : moved) {
      const AttrValue* value = call.attrs.Find(name);
      if (value == nullptr) {
        call.inputs.push_back(kNoValue);
        continue;
      }
      if (value->index() != model.index()) {
        return Invalid("attribute \"", name, "\" must be ", KindName(model), ", but is ",
                       KindName(*value));
      }
      const Ints* list = std::get_if<Ints>(value);
      call.inputs.push_back(list ? b.IntList(*list)
                                 : b.ScalarLike(std::get<float>(*value), call.inputs[0]));
      call.attrs = call.attrs.Without(name);
    }
    return b.Emit(type, std::move(call));
  };
}

}  // namespace plait
