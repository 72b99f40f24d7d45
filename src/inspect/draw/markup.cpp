#include "inspect/draw/markup.hpp"

#include "support/spelling.hpp"

namespace suture {

std::string escaped(std::string_view text) {
  std::string markup;
  for (const char letter : printable(text)) {
    switch (letter) {
      case '&': markup += "&amp;"; break;
      case '<': markup += "&lt;"; break;
      case '>': markup += "&gt;"; break;
      case '"': markup += "&quot;"; break;
      case '\'': markup += "&#39;"; break;
      default: markup += letter;
    }
  }
  return markup;
}

}  // namespace suture
