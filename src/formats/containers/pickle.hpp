#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace suture {

/// One object of a pickle, as a description of how Python would make it. Objects may form cycles.
struct Pickled {
  enum class Kind : std::uint8_t {
    none,
    integer,     ///< A bool too.
    real,        ///< Its value is not kept.
    string,      ///< Bytes too.
    global,      ///< `text` is `module.name`.
    sequence,    ///< A tuple or a list.
    dict,        ///< `items` are keys and values in turn.
    call,        ///< `text` names the callee. `items` are those set on the result, as for an OrderedDict.
    persistent,  ///< `arguments` is the identifier.
  };

  Kind kind = Kind::none;
  std::int64_t integer = 0;
  std::string_view text;
  std::vector<const Pickled*> items;
  const Pickled* arguments = nullptr;
};

/// Parses a binary pickle. Nothing that it names is imported or called.
class Pickle {
 public:
  /// Throws an Error that names `path` if the bytes are no pickle.
  Pickle(std::string bytes, const std::string& path);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Pickled& root() const { return *root_; }
  /// Includes those that only the state of another refers to.
  const std::deque<Pickled>& objects() const { return objects_; }

 private:
  class Machine;
  std::string bytes_;
  std::deque<Pickled> objects_;
  std::deque<std::string> global_names_;
  const Pickled* root_;
};

}  // namespace suture
