#include "inspect/draw/graphviz.hpp"

#include <cstdlib>
#include <optional>

#include "support/fail.hpp"
#include "support/pending_file.hpp"
#include "support/process.hpp"
#include "support/temporary_folder.hpp"

namespace suture {
namespace {

std::string contents_of(const std::string& path) {
  const std::shared_ptr<const File> file = File::open(path);
  return file->read(0, file->size());
}

std::string run_dot(const std::vector<std::string>& dots) {
  const TemporaryFolder folder;
  const std::string input = folder.file("graphs.dot");
  const std::string output = folder.file("graphs.svg");
  const std::string log = folder.file("log");
  PendingFile file(input);
  for (const std::string& dot : dots) file.append(dot);
  file.commit();

  const char* named = std::getenv("SUTURE_DOT");
  std::optional<std::string> program = find_program(named != nullptr ? named : "dot");
  if (!program && named == nullptr) program = find_environment_program("dot");
  if (!program) {
    fail(Status::file,
         "pictures need Graphviz's program `dot`, which is not {}. Install it (`apt install graphviz`, or `conda "
         "install -c conda-forge graphviz`), or give its path in SUTURE_DOT.",
         named != nullptr ? fmt::format("at {}", named) : "on PATH");
  }
  const Process::Exit exit = Process({*program, "-Tsvg", input}, {output, log}).wait();
  if (exit.code != 0 || exit.signal != 0)
    fail(Status::file, "Graphviz's `dot` failed. {}", contents_of(log).substr(0, 400));
  return contents_of(output);
}

/// The titles are the numbers of the boxes, which a browser would show as tips.
std::string without_titles(std::string_view svg) {
  constexpr std::string_view closing = "</title>";
  std::string kept;
  for (std::size_t end = 0; (end = svg.find(closing)) != std::string_view::npos;) {
    kept += svg.substr(0, svg.rfind("<title>", end));
    svg.remove_prefix(end + closing.size());
  }
  return kept.append(svg);
}

}  // namespace

std::vector<std::string> lay_out(const std::vector<std::string>& dots) {
  if (dots.empty()) return {};
  constexpr std::string_view closing = "</svg>";
  const std::string all = run_dot(dots);
  std::vector<std::string> pictures;
  for (std::size_t start = 0, end = 0;
       (start = all.find("<svg", end)) != std::string::npos && (end = all.find(closing, start)) != std::string::npos;) {
    pictures.push_back(without_titles(std::string_view(all).substr(start, end + closing.size() - start)));
  }
  if (pictures.size() != dots.size()) fail(Status::file, "Graphviz's `dot` gave no SVG. Install it again.");
  return pictures;
}

}  // namespace suture
