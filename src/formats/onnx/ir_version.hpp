#pragma once

#include <cstdint>
#include <string>

#include "ir/model.hpp"

namespace suture {

inline constexpr std::int64_t oldest_ir_version = 3;
/// The newest IR version that is written, and that the linked ONNX Runtime loads.
inline constexpr std::int64_t newest_ir_version = 13;
/// Before this version, every initializer had to be listed as an input too.
inline constexpr std::int64_t ir_version_with_constants = 4;

struct IrNeed {
  std::int64_t version = oldest_ir_version;
  /// What needs it: `local functions`.
  std::string feature;
};

/// The lowest IR version that can hold the model.
IrNeed lowest_ir_version(const Model& model);
/// The IR version that was released with an opset of the default domain.
std::int64_t ir_version_of_opset(int opset);

}  // namespace suture
