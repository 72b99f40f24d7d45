#pragma once

#include <sys/types.h>

#include <string>

#include "formats/exchange/exchange.hpp"
#include "support/temporary_folder.hpp"

namespace suture::graph::detail {

/// A child process that has a model loaded in ONNX Runtime, and runs it on request. The runtime dies of an integer
/// division by zero, and would take a script with it.
class Worker {
 public:
  /// Throws an Error if the runtime cannot load the file.
  explicit Worker(std::string path);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  /// Throws an Error if the run fails or crashes. The next one starts another child if need be.
  exchange::Trial run(const exchange::Trial& inputs);

 private:
  void start();
  void stop();
  [[noreturn]] void serve(int socket) const;
  exchange::Trial await_answer();

  std::string path_;
  TemporaryFolder folder_;
  /// The process that started the child. One that is forked from it needs a child of its own.
  pid_t parent_ = 0;
  pid_t child_ = 0;
  int socket_ = -1;
};

}  // namespace suture::graph::detail
