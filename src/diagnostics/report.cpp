#include "suture/report.hpp"

#include <algorithm>

namespace suture {

void Report::note(std::string sentence) {
  if (std::ranges::find(notes, sentence) == notes.end()) notes.push_back(std::move(sentence));
}

}  // namespace suture
