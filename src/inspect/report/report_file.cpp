#include "suture/report_file.hpp"

#include "inspect/report/formats.hpp"
#include "support/fail.hpp"
#include "support/pending_file.hpp"

namespace suture {

void with_report_file(const std::string& path, const std::string& name, const std::function<void()>& command) {
  const bool is_page = path.ends_with(".html") || path.ends_with(".htm");
  if (!is_page && !path.ends_with(".json"))
    fail(Status::usage, "--report {}: the name must end in .json or .html", path);
  // First, so that a path that cannot be written stops the command before its work.
  PendingFile file(path);
  Record record(name);
  const auto write = [&] {
    const Stage stage("report");
    file.append(is_page ? as_html(record) : as_json(record));
    file.commit();
  };
  try {
    command();
  } catch (const std::exception& failure) {
    const auto* error = dynamic_cast<const Error*>(&failure);
    record.status = error != nullptr ? error->status() : Status::model;
    record.error = failure.what();
    try {
      write();
    } catch (const Error& second) {
      fail(record.status, "{}\nThe report was not written either: {}", record.error, second.what());
    }
    throw;
  }
  write();
}

}  // namespace suture
