#include <doctest/doctest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "tests/runtime/sampling/json_schema/language.h"
#include "tests/runtime/sampling/json_schema/random_reply.h"

namespace thimble::testing {
namespace {

TEST_CASE("with no constraint, a reply is still JSON") {
  check_language("{}",
                 {"null", "true", "-0.5", "1e+10", R"("a\u00e9\n")", "[]", "{}", "[1,[2],{}]",
                  R"({"a":{"b":[false]},"c":""})"},
                 {"", "nul", "01", "1.", "-", "+1", ".5", "1e999", "NaN", "[1,]", "[,1]", "[1 2]",
                  R"({"a"})", R"({"a":1,})", "{a:1}", "'a'", "1,2", "[}", "{}{}"});
}

TEST_CASE("a string is whole characters, and its length counts them") {
  check_language(
      R"({"type":"string","minLength":2,"maxLength":3})",
      {R"("ab")", R"("é😀語")", R"("\"\u0041\\")", R"("\/\t")"},
      {R"("a")", R"("😀")", R"("abcd")", "\"a\nb\"", R"("a\x")", R"("a\u12")", R"("a\ud83d\ude00")",
       "\"a\xC3\"", "\"a\xC0\x80\"", "\"a\xED\xA0\x80\"", "\"a\xF4\x90\x80\x80\""});
}

TEST_CASE("exactly the integers of a range are taken, and no digit leads nowhere") {
  std::mt19937 random(3);
  for (int round = 0; round < 40; ++round) {
    const int least = static_cast<int>(random() % 500) - 250;
    const int most = least + static_cast<int>(random() % (round % 2 == 0 ? 5 : 300));
    const Compiled compiled(R"({"type":"integer","minimum":)" + std::to_string(least) +
                            R"(,"exclusiveMaximum":)" + std::to_string(most + 1) + "}");
    for (int number = -600; number <= 600; ++number) {
      const std::string text = std::to_string(number);
      bool starts_one = false;
      for (int inside = least; inside <= most; ++inside)
        starts_one = starts_one || std::to_string(inside).starts_with(text);
      REQUIRE(compiled.accepts(text) == (least <= number && number <= most));
      REQUIRE(compiled.may_start(text) == starts_one);
    }
  }
}

TEST_CASE("a number keeps to its bounds, even once it is read as a double") {
  check_language(R"({"exclusiveMinimum":0,"maximum":1.5})", {"1", "0.001", "1.5", "1.500"},
                 {"0", "0.0", "-0", "1.51", "2", "1e0"});
  check_language(R"({"exclusiveMaximum":1,"minimum":-25e-1})", {"0.999999999999999", "-2.5"},
                 {"0.99999999999999999", "1", "-2.6"});
  check_language(R"({"type":"integer","minimum":0.5})", {"1", repeated("9", 18)},
                 {"0", "1.0", repeated("9", 19)});
}

TEST_CASE("choices are written one way, and held to the keywords beside them") {
  check_language(R"({"enum":["\u0061", "a\/b", 1, 12, [ 1, {"k" : "x y"} ]]})",
                 {R"("a")", R"("a/b")", "1", "12", R"([1,{"k":"x y"}])"}, {R"("")", "2", "121"});
  check_language(R"({"enum":[1,2.5,7,"long","no",null],"type":["integer","string"],
                     "maximum":5,"maxLength":2})",
                 {"1", R"("no")"}, {"2.5", "7", R"("long")", "null"});
}

TEST_CASE("arrays keep to their bounds") {
  check_language(R"({"items":{"type":"boolean"},"minItems":1,"maxItems":2})",
                 {"[true]", "[true, false]"}, {"[]", "[true,true,true]", "[null]", "true"});
  check_language(R"({"items":false})", {"[]"}, {"[1]"});
}

TEST_CASE("properties come in order, the required ones without fail") {
  check_language(
      R"({"properties":{"a":{"const":1},"ab":{"const":2},"c":{"const":3}},"required":["ab"]})",
      {R"({"ab":2})", R"({"a":1,"ab":2,"c":3})"},
      {"{}", R"({"a":1})", R"({"a":1,"c":3})", R"({"ab":1})", R"({"ab":2,"ab":2})",
       R"({"ab":2,"a":1})", R"({"ab":2,"z":0})"});
}

TEST_CASE("an extra property cannot pass for a listed one") {
  check_language(
      R"({"properties":{"a":{"const":1}},"required":["r"],"additionalProperties":{"const":0}})",
      {R"({"r":0})", R"({"a":1,"r":0,"aa":0,"":0})"},
      {R"({"a":1})", R"({"r":0,"a":0})", R"({"r":0,"\u0061":0})", R"({"r":0,"b":1})"});
}

TEST_CASE("alternatives are followed together until the reply tells them apart") {
  check_language(kVariedSchemas[8], {R"({"k":1,"x":null})", R"({"k":12})", R"({"k":12,"y":""})"},
                 {R"({"k":1})", R"({"k":1,"y":""})", R"({"k":12,"x":null})"});
}

TEST_CASE("references lead anywhere in the schema, and may form cycles") {
  check_language(R"({"$defs":{"a/b ~":{"anyOf":[{"const":1},{"const":2}]}},
                     "items":{"allOf":[{"$ref":"#/$defs/a~1b%20~0/anyOf/1"}],"title":"t"}})",
                 {"[2,2]"}, {"[1]"});
  check_language(R"({"anyOf":[{"$ref":"#"},{"type":"null"}]})", {"null"}, {"1"});
}

TEST_CASE("nothing is opened that would have to nest too deeply") {
  const Compiled lists(R"({"items":{"$ref":"#"}})");
  CHECK(
      lists.accepts(repeated("[", json_schema::kMaxDepth) + repeated("]", json_schema::kMaxDepth)));
  CHECK(!lists.may_start(repeated("[", json_schema::kMaxDepth + 1)));

  const Compiled trees(R"({"anyOf":[{"type":"null"},{"items":{"$ref":"#"}},
                           {"properties":{"a":{"type":"array"}},"required":["a"]}]})");
  CHECK(trees.may_start(repeated("[", json_schema::kMaxDepth - 2) + "{"));
  CHECK(!trees.may_start(repeated("[", json_schema::kMaxDepth - 1) + "{"));
}

TEST_CASE("white space is enough for pretty printing, and no more") {
  const auto value = nlohmann::json::parse(R"({"a":[1,{"b":[]},"c"],"d":{"e":null}})");
  check_language("true", {value.dump(), value.dump(2), value.dump(4), " [ 1, 2 ]"},
                 {value.dump(5), "  1", "\n1", "1 ", "[\n\n1]", "[  1]", "[\t1]", "[1 ,2]"});
}

TEST_CASE("a random walk never meets a dead end, and ends in JSON") {
  std::mt19937 random(5);
  for (const std::string& schema : kVariedSchemas) {
    CAPTURE(schema);
    const Compiled compiled(schema);
    uint32_t finished = 0;
    for (int walk = 0; walk < 40; ++walk) {
      const RandomReply reply = random_reply(compiled.grammar(), random, 150);
      CAPTURE(reply.text);
      REQUIRE(!reply.is_stuck);
      REQUIRE((!reply.is_whole || nlohmann::json::accept(reply.text)));
      finished += reply.is_whole ? 1 : 0;
    }
    CHECK(finished > 10);
  }
}

}  // namespace
}  // namespace thimble::testing
