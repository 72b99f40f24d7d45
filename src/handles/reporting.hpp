#pragma once

#include "handles/rule_call.hpp"

namespace suture::graph::detail {

/// Runs `work`. An Error of the engine leaves as a Failure with the report, and a script's own exception as it was.
template <class Work>
auto reporting(const Report& report, const Work& work) {
  try {
    return work();
  } catch (const Escape& escape) {
    std::rethrow_exception(escape.thrown);
  } catch (const Declined& declined) {
    throw Failure(Error(Status::model, declined.reason), report);
  } catch (const Error& error) {
    throw Failure(error, report);
  }
}

}  // namespace suture::graph::detail
