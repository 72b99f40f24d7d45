#pragma once

#include <memory>
#include <string>
#include <vector>

#include "formats/exchange/exchange.hpp"
#include "ir/model.hpp"

namespace suture {

/// A model loaded into ONNX Runtime's CPU provider, in this process. A model can crash the runtime, so use an
/// OnnxWorker unless that is ruled out. The library is loaded on first use, and its failures become Errors. A model
/// whose opset is too new for it is converted down in a copy.
class Session {
 public:
  enum class Optimize : std::uint8_t {
    as_users_do,  ///< With ONNX Runtime's defaults.
    not_at_all,   ///< Node by node on one thread, which is quickest for a single small run.
  };

  explicit Session(const std::string& path, Optimize optimize = Optimize::as_users_do);
  /// The model must be of one opset, and under 2 GB.
  explicit Session(const Model& model, Optimize optimize = Optimize::as_users_do);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// The kind of each output, such as a tensor or a sequence.
  std::vector<Type::Kind> output_kinds() const;

  /// Matches the inputs by name, or else in order, and returns the outputs in order. The tensors of a sequence are
  /// returned one by one, without names, and an empty optional is left out.
  exchange::Tensors run(const exchange::Tensors& inputs) const;

 private:
  struct Loaded;
  std::unique_ptr<Loaded> loaded_;
};

}  // namespace suture
