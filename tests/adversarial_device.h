// An adversary's device with kernels: those of the host, run whenever the adversary gets round to
// it.

#ifndef PLAIT_TESTS_ADVERSARIAL_DEVICE_H_
#define PLAIT_TESTS_ADVERSARIAL_DEVICE_H_

#include <memory>

#include "device/adversary/adversary.h"
#include "ops/device.h"
#include "ops/kernel_tier.h"

namespace plait {

// It lacks Tanh and the random ops, so that those fall back on the host.
Device AdversarialDevice(const std::shared_ptr<Adversary>& adversary, Place place,
                         KernelTier tier = KernelTier::kReference, bool can_capture = true);

}  // namespace plait

#endif  // PLAIT_TESTS_ADVERSARIAL_DEVICE_H_
