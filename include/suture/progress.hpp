#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace suture {

/// Is told that `done` of `total` parts of some work, such as `calibrating`, are done. If it throws, the command stops
/// and writes nothing.
using ProgressCallback = std::function<void(const std::string& work, std::size_t done, std::size_t total)>;

/// Calls `command`, and `callback` as the long work of suture advances during that call.
void with_progress(const ProgressCallback& callback, const std::function<void()>& command);

}  // namespace suture
