#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "suture/graph/model.hpp"

namespace suture::graph {

/// A model loaded into ONNX Runtime's CPU provider, in a child process, so that a crash there is only an Error. Later
/// edits of the model do not reach it. It is for one thread at a time.
class Session {
 public:
  /// An input or output of the model.
  struct Port {
    std::string name;
    Type type;
  };

  explicit Session(const std::string& path);
  explicit Session(const Model& model);

  // There is no move, so that no session is ever empty.
  Session(const Session&) = default;
  Session& operator=(const Session&) = default;
  ~Session() = default;

  /// The inputs that must be fed.
  std::vector<Port> inputs() const;
  std::vector<Port> outputs() const;
  /// Returns the outputs in order, with a sequence flattened into its tensors.
  std::vector<Tensor> run(const std::map<std::string, Tensor>& feed) const;

 private:
  struct Loaded;
  std::shared_ptr<Loaded> loaded_;
};

}  // namespace suture::graph
