#include "formats/containers/pickle.hpp"

#include <unordered_map>
#include <utility>

#include "support/fail.hpp"

namespace suture {
namespace {

using Kind = Pickled::Kind;

/// A state dict takes some twenty for each tensor.
constexpr std::size_t max_objects = 4'000'000;

/// Named as in Python's pickletools.
enum class Opcode : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  empty_set = 0x8f,
  additems = 0x90,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
};

}  // namespace

class Pickle::Machine {
 public:
  Machine(Pickle& pickle, const std::string& path) : pickle_(pickle), path_(path), rest_(pickle.bytes_) {}

  const Pickled& run() {
    while (true) {
      const auto opcode = static_cast<Opcode>(number(1));
      if (opcode == Opcode::stop) return pop();
      if (!read_atom(opcode) && !read_container(opcode) && !read_bookkeeping(opcode)) {
        damaged(fmt::format("has the unknown opcode {:#04x}", static_cast<int>(opcode)));
      }
      if (pickle_.objects_.size() + stack_.size() + marks_.size() > max_objects) damaged("holds too many objects");
    }
  }

 private:
  bool read_atom(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case none: return push({});
      case newfalse: return push({Kind::integer, 0});
      case newtrue: return push({Kind::integer, 1});
      case binint1: return push({Kind::integer, number(1)});
      case binint2: return push({Kind::integer, number(2)});
      case binint: return push({Kind::integer, signed_number(4)});
      case long1: return push({Kind::integer, signed_number(number(1))});
      case binfloat: return push({Kind::real, 0, take(8)});
      case short_binbytes:
      case short_binunicode: return push({Kind::string, 0, take(number(1))});
      case binbytes:
      case binunicode: return push({Kind::string, 0, take(number(4))});
      case global: {
        const std::string_view module = line();
        return push_global(module, line());
      }
      case stack_global: {
        const std::string_view name = pop().text;
        return push_global(pop().text, name);
      }
      default: return false;
    }
  }

  bool read_container(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case empty_tuple:
      case empty_list:
      case empty_set: return push({Kind::sequence});
      case empty_dict: return push({Kind::dict});
      case tuple1: return push({.kind = Kind::sequence, .items = pop(1)});
      case tuple2: return push({.kind = Kind::sequence, .items = pop(2)});
      case tuple3: return push({.kind = Kind::sequence, .items = pop(3)});
      case tuple: return push({.kind = Kind::sequence, .items = pop_to_mark()});
      case append: return extend(pop(1));
      case setitem: return extend(pop(2));
      case appends:
      case additems:
      case setitems: return extend(pop_to_mark());
      case binpersid: return push({.kind = Kind::persistent, .arguments = &pop()});
      case newobj:
      case reduce: {
        const auto parts = pop(2);
        const std::string_view callee = parts[0]->kind == Kind::global ? parts[0]->text : "";
        return push({.kind = Kind::call, .text = callee, .arguments = parts[1]});
      }
      default: return false;
    }
  }

  bool read_bookkeeping(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case proto: take(1); break;
      case frame: take(8); break;
      case build: pop(); break;  // The state holds Python attributes, which no tensor's values depend on.
      case mark: marks_.push_back(stack_.size()); break;
      case binput: memo_[number(1)] = &top(); break;
      case long_binput: memo_[number(4)] = &top(); break;
      case memoize: memo_.emplace(std::ssize(memo_), &top()); break;
      case binget: recall(number(1)); break;
      case long_binget: recall(number(4)); break;
      default: return false;
    }
    if (memo_.size() > max_objects) damaged("holds too many objects");
    return true;
  }

  [[noreturn]] void damaged(std::string_view fault) const {
    fail(Status::file, "{} is damaged: a pickle in it {}. Fetch or save it again.", path_, fault);
  }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) damaged("is cut short");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }

  /// Of a longer number, the low 64 bits.
  std::int64_t number(std::size_t width) {
    const std::string_view digits = take(width);
    std::uint64_t value = 0;
    for (std::size_t at = width; at-- > 0;) value = value << 8 | static_cast<unsigned char>(digits[at]);
    return static_cast<std::int64_t>(value);
  }

  std::int64_t signed_number(std::size_t width) {
    const std::size_t spare_bits = width == 0 || width >= 8 ? 0 : 64 - (8 * width);
    return number(width) << spare_bits >> spare_bits;
  }

  bool push(Pickled object) {
    stack_.push_back(&pickle_.objects_.emplace_back(std::move(object)));
    return true;
  }

  bool push_global(std::string_view module, std::string_view name) {
    return push({Kind::global, 0, pickle_.global_names_.emplace_back(fmt::format("{:.200}.{:.200}", module, name))});
  }

  bool extend(const std::vector<const Pickled*>& items) {
    top().items.insert(top().items.end(), items.begin(), items.end());
    return true;
  }

  void recall(std::int64_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) damaged("refers to an object that it does not hold");
    stack_.push_back(found->second);
  }

  Pickled& top() {
    if (stack_.empty()) damaged("uses an object that it does not hold");
    return *stack_.back();
  }

  const Pickled& pop() { return *pop(1).front(); }

  std::vector<const Pickled*> pop(std::size_t count) {
    if (count > stack_.size()) damaged("uses an object that it does not hold");
    std::vector<const Pickled*> items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<const Pickled*> pop_to_mark() {
    if (marks_.empty()) damaged("ends a list that it did not begin");
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  Pickle& pickle_;
  const std::string& path_;
  std::string_view rest_;
  std::vector<Pickled*> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::int64_t, Pickled*> memo_;
};

Pickle::Pickle(std::string bytes, const std::string& path)
    : bytes_(std::move(bytes)), root_(&Machine(*this, path).run()) {}

}  // namespace suture
