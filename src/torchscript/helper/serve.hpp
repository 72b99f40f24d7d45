#pragma once

#include "suture/error.hpp"
#include "torchscript/helper/torch.hpp"

namespace suture::libtorch {

/// The helper's command line. It is a process of its own, as PyTorch is slow to load and crashes on some bad files.
///
///   load MODEL RESULT
///   run|run64|run_all_values MODEL MAILBOX CPU_SECONDS
///   methods MODEL RESULT kept|inlined
///   save MODEL RESULT kept|inlined PLANS
///
/// `run` serves a Worker, `run64` computes in float64, and `run_all_values` returns every named value instead of the
/// outputs. On failure it prints the cause.
Status serve(Torch& torch, const std::vector<std::string>& words);

/// Prints why the helper cannot serve, as suture expects it, and gives the status back.
Status refuse(Status status, std::string_view cause);

}  // namespace suture::libtorch
