#pragma once

#include <string>
#include <utility>

#include "suture/error.hpp"
#include "suture/report.hpp"

namespace suture::graph {

/// A model could not be read, changed or written. The report has what was found up to then.
class Failure : public Error {
 public:
  Failure(const Error& error, Report report) : Error(error), report_(std::move(report)) {}

  const Report& report() const { return report_; }

 private:
  Report report_;
};

/// The part that a handle referred to has been removed.
class StaleHandle : public Error {
 public:
  explicit StaleHandle(const std::string& message) : Error(Status::usage, message) {}
};

/// Makes a rule skip one match, with a reason. A rule's function may throw it, and `op` does for bad arguments.
class Decline : public Error {
 public:
  explicit Decline(const std::string& reason) : Error(Status::model, reason) {}
};

}  // namespace suture::graph
