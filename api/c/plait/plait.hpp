// Plait for C++17: a header-only wrapper of plait/plait.h, whose comments hold here too.
//
// Every failure throws `plait::Error`. Copies of an object share what it refers to, which lasts as
// long as any of them.

#ifndef PLAIT_PLAIT_HPP_
#define PLAIT_PLAIT_HPP_

// IWYU pragma: begin_exports
#include "custom_op.hpp"
#include "error.hpp"
#include "function.hpp"
#include "session.hpp"
#include "tensor.hpp"
// IWYU pragma: end_exports

#endif  // PLAIT_PLAIT_HPP_
