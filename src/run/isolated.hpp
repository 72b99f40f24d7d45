#pragma once

#include <functional>
#include <vector>

#include "formats/exchange/exchange.hpp"

namespace suture {

using Runner = std::function<std::vector<exchange::NamedTensor>(const exchange::Trial&)>;

/// Runs the trials in a child process, since made-up inputs can make a model crash or loop forever. A trial that
/// throws, crashes or takes over `cpu_seconds` (unless that is 0) becomes a failure, and the rest go on. What `run`
/// changes is seen by later trials, but not by the caller.
std::vector<exchange::Trial> run_isolated(const std::vector<exchange::Trial>& trials, int cpu_seconds,
                                          const Runner& run);

/// Runs `work` in a child process that dies with this one, and gives its wait status.
int run_in_child(const std::function<void()>& work);

}  // namespace suture
