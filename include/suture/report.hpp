#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace suture {

/// Something wrong with a file.
struct Fault {
  /// Its kind, which is also the name of its repair: `unsorted_nodes`.
  std::string name;
  std::string place;
  std::string message;
  /// Whether `fix` repairs it.
  bool mendable = true;
};

/// What a command did to a model.
struct Report {
  /// How often each operator was lowered, and each rule or repair applied, by name.
  std::map<std::string, std::size_t> changes;
  /// Sentences that tell the user about changes which the counts do not show.
  std::vector<std::string> notes;
  /// What was wrong with the file that was read.
  std::vector<Fault> faults;
  /// The interface of the written model, as `name: float32[batch,3]`.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;

  /// Adds a note, unless it is there already.
  void note(std::string sentence);
};

}  // namespace suture
