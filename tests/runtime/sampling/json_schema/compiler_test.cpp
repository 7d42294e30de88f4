#include <doctest/doctest.h>

#include <random>

#include "tests/runtime/sampling/json_schema/language.h"
#include "thimble/thimble.h"

namespace thimble::testing {
namespace {

TEST_CASE(
    "a keyword that is not enforced is refused by name, or if it need not be strict, ignored") {
  for (const auto& [name, rest] : std::vector<std::pair<std::string, std::string>>{
           {"pattern", R"("(a)\\1")"},
           {"patternProperties", R"({"\\b":{}},"additionalProperties":false)"},
           {"$dynamicRef", R"("#a")"},
           {"maxContains", R"(1,"contains":{})"},
           {"unevaluatedProperties", R"(false,"allOf":[{}])"},
           {"uniqueItems", R"(true,"items":{"type":"object"})"},
           {"uniqueItems", R"(true,"items":{"enum":[1,1.0]},"minItems":2)"},
           {"propertyNames", R"({"anyOf":[{"const":"a"},{"const":"b"}]})"},
           {"minProperties", "17"},
           {"multipleOf", "1e-30"},
           {"format", R"("time","pattern":"^..:..$")"},
           {"oneOf", R"([{"format":"date"},{"format":"time"}],"type":"string")"},
           {"not", R"({"multipleOf":2},"type":"integer")"}}) {
    const std::string quoted = '"' + name + '"';
    const std::string schema = std::string("{").append(quoted).append(":").append(rest).append("}");
    check_refusal(schema, Code::unsupported, quoted);
    const std::string inner =
        R"({"$defs":{"a":)" + schema + R"(},"items":{"$ref":"#/$defs/a"},"maxItems":1})";
    check_refusal(inner, Code::unsupported, quoted);
    CHECK(Compiled(inner, 1 << 16, {.lenient = true}).status().ok());
    CHECK(Compiled(R"({"properties":{)" + quoted + ":true}}").status().ok());
  }
  check_refusal(R"({"$ref":"other.json"})", Code::unsupported, R"("other.json")");
  check_refusal(R"({"enum":[[1]],"minItems":2})", Code::unsupported, "[1]");
}

TEST_CASE("a lenient schema keeps all that can be enforced") {
  constexpr json_schema::Options kLenient{.lenient = true};
  check_language(
      R"({"prefixItems":[{"pattern":"\\ba","maxLength":1},{"pattern":"^a$"},{"$ref":"b.json"},
                     {"type":"float","required":true},{"oneOf":[{"const":1},{"const":1}]},3]})",
      {R"(["x","a",[],null,1,"any"])"}, {R"(["xx"])", R"(["x","b"])", R"(["x","a",0,0,2])"},
      kLenient);
  check_language(R"({"prefixItems":[)" + repeated(R"({"pattern":"(","maxLength":1},)", 40) + "{}]}",
                 {"[" + repeated(R"("x",)", 40) + "0]"}, {R"(["xx"])"}, kLenient);
  CHECK(Compiled("false", 512, kLenient).status().code == Code::invalid_argument);
}

TEST_CASE("a lenient schema takes what its writer is likely to have meant") {
  constexpr json_schema::Options kLenient{.lenient = true};
  check_language(
      R"({"oneOf":[{"type":"string","format":"time"},{"type":"string","format":"date-time"},
                              {"type":"integer"},{"type":"number"}]})",
      {R"("07:30:00")", R"("2025-01-02T07:30:00")", "5", "0.5"}, {R"("soon")", "null"}, kLenient);
  check_language(R"({"format":"uri"})", {R"("http://[::1]/é")"}, {R"("a b")"}, kLenient);
  check_language(R"({"properties":{"a":{"type":"integer","enum":["1"]},"b":{"enum":[1]}},
                     "required":["a","c"],"additionalProperties":false})",
                 {R"({"a":1,"b":1})"}, {R"({"a":"1"})", R"({"a":1,"b":2})"}, kLenient);
}

TEST_CASE("to draft 4, a constant with a point is no integer") {
  check_language(
      R"({"$schema":"http://json-schema.org/draft-04/schema#","type":"integer","enum":[1.0,2]})",
      {"2"}, {"1.0"});
}

TEST_CASE("a reference is resolved against the $id around it, and may name an anchor") {
  check_language(
      R"({"$id":"http://a.invalid/root.json","$defs":{"a":{"const":1},"n":{"$anchor":"n","const":3}},
                     "prefixItems":[{"$id":"inner.json","$defs":{"a":{"const":2}},"allOf":[{"$ref":"#/$defs/a"}]},
                       {"$ref":"#n"},{"$ref":"inner.json"},{"$ref":"root.json#/$defs/a"}]})",
      {"[2,3,2,1]"}, {"[1]", "[2,1]", "[2,3,1]", "[2,3,2,2]"});
  check_language(R"({"$schema":"http://json-schema.org/draft-04/schema#","id":"r",
                     "definitions":{"a":{"id":"#one","enum":[1]}},"items":{"id":"x","$ref":"#one"}})",
                 {"[1]"}, {"[2]"});
  check_refusal(R"({"$defs":{"a":{}},"items":{"$id":"i.json","items":{"$ref":"#/$defs/a"}}})",
                Code::invalid_argument, R"("#/$defs/a")");
  check_refusal(R"({"$ref":"#none"})", Code::invalid_argument, R"("#none")");
}

TEST_CASE("schemas share a grammar, which can be packed and copied") {
  std::vector<uint64_t> memory(8192);
  const auto grammar_in = [](std::vector<uint64_t>& words) {
    return json_schema::Grammar({reinterpret_cast<uint8_t*>(words.data()), words.size() * 8});
  };
  json_schema::Builder builder(grammar_in(memory));
  std::string_view fault;
  const auto add = [&](std::string_view schema) {
    return *json_schema::add_schema(builder, schema, {}, fault);
  };
  const json_schema::NodeId days = add(R"({"items":{"format":"date"}})");
  const uint32_t first_peak = builder.needed_bytes();
  const json_schema::NodeId day = add(R"({"anyOf":[{"format":"date"},{"const":0}]})");
  builder.pack();
  CHECK(builder.needed_bytes() < first_peak / 2);
  std::vector<uint64_t> copy(memory.begin(), memory.begin() + builder.needed_bytes() / 8);
  json_schema::Paths paths;
  paths.restart(days);
  CHECK(paths.next_types(grammar_in(copy)) == json_schema::kArray);
  paths.restart(day);
  CHECK(paths.next_types(grammar_in(copy)) == (json_schema::kString | json_schema::kNumber));
}

TEST_CASE("const picks from enum by value, however either is written") {
  CHECK(Compiled(R"({"const":"\u0061","enum":["b","a"]})").accepts(R"("a")"));
  CHECK(Compiled(R"({"const":1e1,"enum":[1,10]})").accepts("10"));
  check_refusal(R"({"const":1e30,"enum":[2e30,"1e30"]})", Code::invalid_argument, "");
}

TEST_CASE("a schema that needs too much searching is refused, and a merely large one is not") {
  const auto with_references = [](size_t count) {
    return R"({"$defs":{"a":{"type":"null","title":")" + repeated("x", 100'000) +
           R"("}},"anyOf":[)" + repeated(R"({"$ref":"#/$defs/a"},)", count) + "false]}";
  };
  constexpr uint32_t kRoomBytes = 1U << 20U;
  CHECK(Compiled(with_references(500), kRoomBytes).status().ok());
  CHECK(std::string_view(Compiled(with_references(700), kRoomBytes).status().reason) ==
        "the schema takes too long to compile");
}

TEST_CASE("annotations and unknown keywords are ignored") {
  const Compiled compiled(R"({"$schema":"x","title":"T","description":"{\"not\":1}",
                              "default":{"pattern":1},"examples":[],"type":"null","Type":1,
                              "example":1,"x-order":2,"readonly":true,"id":"a","uniqueItems":false,
                              "format":"entity_id"})");
  CHECK(compiled.accepts("null"));
  CHECK(compiled.needed_bytes() == Compiled(R"({"type":"null"})").needed_bytes());
}

TEST_CASE("a malformed schema is refused, and the place is given") {
  check_refusal(R"({"type":"float"})", Code::invalid_argument, R"("type")");
  check_refusal(R"({"minLength":-1})", Code::invalid_argument, R"("minLength")");
  check_refusal(R"({"maxItems":1.5})", Code::invalid_argument, R"("maxItems")");
  check_refusal(R"({"required":[1]})", Code::invalid_argument, R"("required")");
  check_refusal(R"({"items":1})", Code::invalid_argument, R"("items")");
  check_refusal(R"({"multipleOf":0})", Code::invalid_argument, R"("multipleOf")");
  check_refusal(R"({"dependencies":{"a":[1]}})", Code::invalid_argument, R"("dependencies")");
  check_refusal(R"({"$ref":"#","maximum":1})", Code::invalid_argument, "");
  check_refusal(R"({"properties":{"a":3}})", Code::invalid_argument, "3");
  check_refusal(R"({"properties":{"a":{},"\u0061":{}}})", Code::invalid_argument, R"("\u0061")");
  check_refusal(R"({"$ref":"#/$defs/none"})", Code::invalid_argument, R"("#/$defs/none")");
  for (const char* text : {"", "{", "{,}", R"({"a":1,})", "{} {}", "[]", "{\"title\":\"\xFF\"}"})
    check_refusal(text, Code::invalid_argument, "");
}

TEST_CASE("so is one that nothing fits") {
  for (const char* schema :
       {"false", R"({"enum":[]})", R"({"$ref":"#"})", R"({"minLength":3,"maxLength":2})",
        R"({"type":"integer","minimum":0.2,"maximum":0.8})",
        R"({"required":["a"],"additionalProperties":false})",
        R"({"properties":{"a":{"$ref":"#"}},"required":["a"]})"})
    check_refusal(schema, Code::invalid_argument, "");
}

TEST_CASE("each limit is reached, and not passed") {
  const auto strings = [](size_t count) {
    return R"({"anyOf":[)" + repeated(R"({"type":"string"},)", count) + "false]}";
  };
  CHECK(Compiled(strings(json_schema::kMaxPaths)).status().ok());
  check_refusal(strings(json_schema::kMaxPaths + 1), Code::limit, "");
  check_refusal(R"({"allOf":[)" + repeated(R"({"minimum":1},)", 80) + "{}]}", Code::limit, "");
  check_refusal(
      R"({"allOf":[)" + repeated(R"({"anyOf":[{"minimum":1},{"maximum":9}]},)", 9) + "{}]}",
      Code::limit, R"("anyOf")");
  CHECK(Compiled(R"({"minItems":65535})").status().ok());
  check_refusal(R"({"minItems":65536})", Code::limit, R"("minItems")");
  check_refusal(repeated(R"({"items":)", 200) + "{}" + repeated("}", 200), Code::limit, "");
  CHECK(Compiled("{}" + repeated(" ", THIMBLE_MAX_SCHEMA_TEXT_BYTES - 2)).status().ok());
  check_refusal("{}" + repeated(" ", THIMBLE_MAX_SCHEMA_TEXT_BYTES - 1), Code::limit, "");
}

TEST_CASE("a schema fits the bytes that it reports, and no fewer") {
  for (const std::string& schema : kVariedSchemas) {
    CAPTURE(schema);
    const uint32_t needed = Compiled(schema).needed_bytes();
    CHECK(Compiled(schema, needed).status().ok());
    for (uint32_t bytes = 0; bytes < needed; bytes += bytes < 2048 ? 8 : 328)
      REQUIRE(Compiled(schema, bytes).status().code == Code::limit);
    CHECK(Compiled(schema, needed - 8).status().code == Code::limit);
  }
}

TEST_CASE("a damaged schema is refused, or compiles to one that a reply can start") {
  std::mt19937 random(9);
  constexpr std::string_view kMarks = "{}[]\":,\\019-.e#/~tf ";
  uint32_t compiled_count = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string schema = kVariedSchemas[random() % kVariedSchemas.size()];
    schema.replace(random() % schema.size(), random() % 3, random() % 2,
                   kMarks[random() % kMarks.size()]);
    // With nothing after it, so that a sanitizer sees a read past its end.
    const std::vector<char> exact(schema.begin(), schema.end());
    const Compiled compiled({exact.data(), exact.size()}, 4096);
    if (!compiled.status().ok()) continue;
    ++compiled_count;
    REQUIRE(std::ranges::any_of(std::string_view("{[\"-0123456789tfn"), [&](const char& byte) {
      return compiled.may_start({&byte, 1});
    }));
  }
  CHECK(compiled_count > 500);
}

}  // namespace
}  // namespace thimble::testing
