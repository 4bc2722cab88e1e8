#include "tests/adversarial_device.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>
#include <vector>

#include "device/cpu/cpu_platform.h"
#include "device/error.h"
#include "ops/cpu/kernels.h"

namespace plait {
namespace {

struct DeviceOperand {
  Address address;
  int64_t bytes;
};

// One queued call of a host kernel. Its operands are the inputs, the outputs, then the scratch.
struct QueuedCall {
  void operator()() const {
    std::vector<void*> memory;
    for (const auto& [address, bytes] : operands) {
      if (bytes > 0 && address.place != place) return adversary->Violate("an operand is elsewhere");
      memory.push_back(adversary->Resolve(address, bytes));
      if (bytes > 0 && memory.back() == nullptr) return;
    }
    if (kernel->Run({memory.data(), memory.data() + inputs, memory.back()}).ok()) return;
    for (size_t i = inputs; i < memory.size(); ++i) {
      if (memory[i] != nullptr) std::memset(memory[i], 0, operands[i].bytes);
    }
    if (auto* word =
            static_cast<int32_t*>(adversary->Resolve(device.fault_word, sizeof(int32_t)))) {
      *word = std::max(*word, device.fault_code);
    }
  }

  Adversary* adversary;
  Place place;
  std::shared_ptr<const Kernel> kernel;
  std::vector<DeviceOperand> operands;
  int inputs;
  DeviceCall device;
};

// A host kernel would pack state from the host, where a device's memory cannot be read.
struct WithoutState {
  explicit WithoutState(const OpContext& given) : op(given) {
    for (const ValueInfo*& input : op.inputs) {
      if (input != nullptr && input->state != nullptr) input = &values.emplace_back(input->type);
    }
  }

  OpContext op;
  std::deque<ValueInfo> values;
};

class BorrowedKernels final : public KernelLibrary {
 public:
  BorrowedKernels(Adversary& adversary, KernelTier tier)
      : adversary_(adversary), host_(tier, 1, HostContext()) {}

  bool Has(const OpContext& op) const override {
    if (op.def->decompose != nullptr) return host_.Has(WithoutState(op).op);
    return op.def->name != "Tanh" && op.attrs.Find("key") == nullptr;
  }

  KernelOr Create(const OpContext& op) const override {
    QueuedCall call = {.adversary = &adversary_, .place = op.place, .inputs = op.num_inputs()};
    ASSIGN_OR_RETURN(call.kernel, host_.Create(WithoutState(op).op));
    for (int i = 0; i < op.num_inputs(); ++i) {
      const bool read = op.has_input(i) && op.def->ReadsAtRunTime(i);
      call.operands.push_back({{}, read ? op.type(i).bytes() : 0});
    }
    for (const TensorType* output : op.outputs) call.operands.push_back({{}, output->bytes()});
    call.operands.push_back({{}, call.kernel->traits().scratch_bytes});

    KernelTraits traits = call.kernel->traits();
    traits.library = "adversary";
    if (op.def->name.starts_with("Gather")) traits.fault = "an index is out of range";
    return MakeKernel(traits, [call](const KernelArgs& args) {
      QueuedCall bound = call;
      bound.device = *args.device;
      for (int i = 0; i + 1 < std::ssize(call.operands); ++i) {
        bound.operands[i].address =
            i < call.inputs ? args.input_address(i) : args.output_address(i - call.inputs);
      }
      bound.operands.back().address = args.scratch_address();
      return call.adversary->Launch(*args.device->stream, std::move(bound));
    });
  }

 private:
  Adversary& adversary_;
  cpu::Kernels host_;
};

}  // namespace

Device AdversarialDevice(const std::shared_ptr<Adversary>& adversary, Place place, KernelTier tier,
                         bool can_capture) {
  return {adversary->Open(place, can_capture), std::make_shared<BorrowedKernels>(*adversary, tier)};
}

}  // namespace plait
