#include "formats/containers/pickle.hpp"

#include <catch2/catch_test_macros.hpp>

#include "suture/error.hpp"

using namespace suture;
using namespace std::string_literals;

TEST_CASE("a pickle is described, and refused wherever it is cut") {
  // {"k": (-2, 300, os.system(None))}
  const std::string bytes = "\x80\x02}X\x01\0\0\0kJ\xfe\xff\xff\xffM\x2c\x01"s + "cos\nsystem\nN\x85R\x87s.";
  const Pickle pickle(bytes, "p");
  CHECK(pickle.root().items.at(0)->text == "k");
  const auto& items = pickle.root().items.at(1)->items;
  CHECK(items.at(0)->integer == -2);
  CHECK(items.at(1)->integer == 300);
  CHECK(items.at(2)->kind == Pickled::Kind::call);
  CHECK(items.at(2)->text == "os.system");
  for (std::size_t length = 0; length < bytes.size(); ++length) {
    CHECK_THROWS_AS(Pickle(bytes.substr(0, length), "p"), Error);
  }
}

TEST_CASE("a pickle's numbers keep their sign at every width") {
  for (const char width : {1, 3, 7, 8, 20}) {
    CHECK(Pickle("\x8a"s + width + '\xfb' + std::string(width - 1, '\xff') + '.', "p").root().integer == -5);
  }
  CHECK(Pickle("\x8a\0."s, "p").root().integer == 0);
}

TEST_CASE("a pickle may hold itself, or nest without end") {
  const Pickle cycle("]q\x01h\x01"s + "a.", "p");
  CHECK(cycle.root().items.at(0) == &cycle.root());
  CHECK(Pickle("N" + std::string(100'000, '\x85') + ".", "p").objects().size() == 100'001);
}

TEST_CASE("a pickle cannot use what it does not hold") {
  for (const char* bytes : {".", "h\x05.", "Na.", "Nt.", "NN(\x86t.", "q\x01."}) {
    CHECK_THROWS_AS(Pickle(bytes, "p"), Error);
  }
}
