#pragma once

#include <map>
#include <string>
#include <vector>

#include "formats/exchange/exchange.hpp"
#include "torchscript/helper/kernels.hpp"

namespace suture::libtorch {

/// A TorchScript file, loaded on the CPU.
class Script {
 public:
  Script(Kernels& kernels, const std::string& path, Torch::Purpose purpose);

  Kernels& kernels() const { return kernels_; }
  Torch& torch() const { return kernels_.torch(); }
  const Handle& module() const { return module_; }
  /// `forward`, or else the only method.
  std::string entry() const;
  /// The arguments of the entry, if they were recorded.
  const std::vector<Example>& examples() const { return survey_.examples; }
  /// Of a function or a method, by its qualified name; null if it is written in C++.
  const Block* code(const std::string& function);
  std::optional<exchange::StoredTensor> stored(const Memory& tensor) const;

 private:
  Kernels& kernels_;
  Survey survey_;
  Handle module_;
  std::map<std::string, std::optional<Block>> code_;
};

}  // namespace suture::libtorch
