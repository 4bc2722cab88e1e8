#include "tests/fuzz/target.h"

#include "device/cpu/cpu_platform.h"
#include "device/device_context.h"
#include "tests/fuzz/soundness.h"

namespace plait::fuzz {

absl::Status Target::Try(std::string_view input) const {
  // Tensors outside a session's cap may take all of the machine's memory. On a machine this small,
  // any vast allocation that remains is one that nothing accounts for.
  constexpr size_t kMachineBytes = 8 << 20;
  HostContext().SetCap(MemoryKind::kDevice, kMachineBytes);
  const absl::Status answer = read(input);
  CheckAnswer(answer);
  return answer;
}

}  // namespace plait::fuzz
