#include "tests/runtime/sampling/json_schema/language.h"

namespace thimble::testing {
namespace {

TEST_CASE("allOf, and keywords beside $ref and anyOf, all hold at once") {
  check_language(R"({"$defs":{"base":{"properties":{"a":{"minimum":2}},"required":["a"]}},
                     "allOf":[{"$ref":"#/$defs/base"},{"properties":{"a":{"maximum":3},"b":{"const":0}}}]})",
                 {R"({"a":2})", R"({"a":3,"b":0})"}, {"{}", R"({"a":1})", R"({"a":4})"});
  check_language(
      R"({"allOf":[{"properties":{"a":{}},"additionalProperties":false},{"properties":{"b":{}}}]})",
      {R"({"a":1})"}, {R"({"b":1})"});
  check_language(
      R"({"$defs":{"s":{"pattern":"^a"}},"$ref":"#/$defs/s","anyOf":[{"maxLength":1},{"pattern":"z$"}]})",
      {R"("a")", R"("abz")"}, {R"("ab")", R"("z")"});
}

TEST_CASE("oneOf takes what fits just one alternative") {
  check_language(R"({"oneOf":[{"type":"string"},{"const":"a"},{"type":"integer","maximum":5},
                              {"type":"number","minimum":3},{"enum":[null,true]},{"type":"boolean"}]})",
                 {R"("b")", "2", "3.5", "6", "null", "false"},
                 {R"("a")", "3", "4.0", "5", "2.5", "true"});
  check_language(
      R"({"type":"object","properties":{"r":{},"w":{},"h":{}},"oneOf":[{"required":["r"]},{"required":["w","h"]}]})",
      {R"({"r":1})", R"({"w":1,"h":2})"}, {"{}", R"({"w":1})", R"({"r":1,"w":1,"h":2})"});
  check_language(
      R"({"type":"array","oneOf":[{"items":{"type":"null"}},{"items":{"type":"string"}}]})",
      {"[null]", R"(["a"])"}, {"[]"});
  check_language(R"({"oneOf":[{"properties":{"a":{}},"additionalProperties":false},
                              {"properties":{"b":{}},"additionalProperties":false}]})",
                 {R"({"a":1})", R"({"b":1})"}, {"{}"});
}

TEST_CASE("a oneOf in a property that is forbidden anyway is no cause for refusal") {
  check_language(
      R"({"properties":{"a":{"oneOf":[{"const":1},{"const":2}]}},"not":{"required":["a"]}})",
      {"{}"}, {R"({"a":1})"});
}

TEST_CASE("a tag that has a default is written all the same") {
  const std::string pets = R"([{"properties":{"pet":{"const":"cat"},"lives":{"type":"integer"}}},
                               {"properties":{"pet":{"const":"dog"}}}]})";
  for (const char* start : {R"({"oneOf":)", R"({"discriminator":{"propertyName":"pet"},"anyOf":)"})
    check_language(start + pets, {R"({"pet":"cat","lives":9})", R"({"pet":"dog"})"},
                   {"{}", R"({"lives":9})"});
}

TEST_CASE("not, if and dependencies are enforced") {
  check_language(R"({"not":{"anyOf":[{"type":["null","object"]},{"enum":[0,false,"",[]]}]}})",
                 {"true", "-1", "0.5", R"("a")"}, {"null", "{}", "0", "false", R"("")", "[]"});
  check_language(R"({"properties":{"a":{},"b":{},"c":{"not":{}}},"not":{"required":["a","b"]}})",
                 {"{}", R"({"a":1})", R"({"b":1})"}, {R"({"a":1,"b":1})", R"({"c":1})"});
  check_language(R"({"type":"string","not":{"not":{"minLength":1},"maxLength":3}})",
                 {R"("a")", R"("abcd")"}, {R"("")"});
  check_language(
      R"({"type":"object","properties":{"k":{"enum":[1,2,3]},"v":{}},"required":["k"],"allOf":[
      {"if":{"properties":{"k":{"const":1}}},"then":{"required":["v"]}},
      {"if":{"properties":{"k":{"const":2}}},"then":{"properties":{"v":{"const":0}}},"else":{"properties":{"v":{"const":9}}}}]})",
      {R"({"k":1,"v":9})", R"({"k":2,"v":0})", R"({"k":3})"},
      {R"({"k":1})", R"({"k":2,"v":9})", R"({"k":3,"v":0})"});
  check_language(
      R"({"properties":{"a":{},"b":{},"c":{}},"dependencies":{"a":["b"],"c":{"properties":{"b":{"const":1}}}}})",
      {"{}", R"({"a":0,"b":0})", R"({"b":1,"c":0})"}, {R"({"a":0})", R"({"b":0,"c":0})"});
}

TEST_CASE("tuples are written in either draft's way, and what an array contains comes first") {
  for (const char* schema :
       {R"({"prefixItems":[{"const":1},{"const":2}],"items":{"const":3},"minItems":1})",
        R"({"items":[{"const":1},{"const":2}],"additionalItems":{"const":3},"minItems":1})"})
    check_language(schema, {"[1]", "[1,2,3,3]"}, {"[]", "[2]", "[1,2,2]"});
  check_language(R"({"prefixItems":[{"const":1}]})", {"[]", "[1]"}, {"[1,1]"});
  check_language(R"({"contains":{"const":1},"minContains":2})", {"[1,1]", "[1,1,null]"},
                 {"[]", "[1,2]"});
}

TEST_CASE("exactly the multiples are taken, and no digit leads nowhere") {
  const Compiled compiled(
      R"({"type":"integer","allOf":[{"multipleOf":6},{"multipleOf":14}],"minimum":-90,"maximum":900})");
  for (int number = -200; number < 1000; ++number) {
    bool starts_one = false;
    for (int multiple = -84; multiple <= 900; multiple += 42)
      starts_one = starts_one || std::to_string(multiple).starts_with(std::to_string(number));
    REQUIRE(compiled.may_start(std::to_string(number)) == starts_one);
    REQUIRE(compiled.accepts(std::to_string(number)) ==
            (number % 42 == 0 && number >= -90 && number <= 900));
  }
  check_language(R"({"type":"integer","multipleOf":1.5})", {"3", "-6"}, {"1.5", "2"});
  check_language(R"({"enum":[1,1.5,2],"multipleOf":0.75})", {"1.5"}, {"1", "2"});
  check_language(R"({"minimum":0,"exclusiveMinimum":true,"maximum":1,"exclusiveMaximum":false})",
                 {"1"}, {"0"});
}

TEST_CASE("a strict multiple also divides exactly in floating point, as validators demand") {
  check_language(R"({"multipleOf":0.01})", {"0.06", "12", "-1.5"}, {"0.07", "0.001", "1e2"});
  check_language(R"({"multipleOf":0.01})", {"0.07"}, {"0.001"}, {.lenient = true});
}

TEST_CASE("unique items differ by value, however they are written") {
  check_language(R"({"uniqueItems":true})", {R"([1,"1",true,null,-1,12,"a","ab"])"},
                 {"[1,1]", "[1,1.0]", "[10,1e1]", R"(["a","\u0061"])", "[null,null]", "[[],[]]"});
  check_language(R"({"items":{"items":{"enum":["a","b"]},"uniqueItems":true}})",
                 {R"([["b","a"],["a"]])"}, {R"([["a","a"]])"});

  const Compiled letters(R"({"items":{"pattern":"^[ab][ab]$"},"uniqueItems":true})");
  CHECK(letters.accepts(R"(["bb","ab","ba","aa"])"));
  CHECK(!letters.may_start(R"(["aa","ab","a)"));
  CHECK(!letters.may_start(R"(["bb","ab","ba","aa",)"));
  CHECK(!Compiled(R"({"items":{"type":"integer","maximum":9},"uniqueItems":true})")
             .may_start("[1,1"));

  std::string many = "[0";
  for (uint32_t item = 1; item < json_schema::kMaxUniqueItems; ++item)
    many += "," + std::to_string(item);
  check_language(R"({"uniqueItems":true})", {many + "]"}, {many + ",-1]"});
}

TEST_CASE("names keep to propertyNames and patternProperties") {
  check_language(
      R"({"propertyNames":{"enum":["x","y",1]},"additionalProperties":{"type":"integer"}})",
      {"{}", R"({"y":1,"x":2})"}, {R"({"z":1})", R"({"x":1,"x":1})", R"({"x":null})"});
  check_language(
      R"({"propertyNames":{"pattern":"^[a-z]+$","maxLength":2},"properties":{"B":{}},"additionalProperties":true})",
      {R"({"ab":1})"}, {R"({"abc":1})", R"({"B":1})"});
  check_language(
      R"({"properties":{"s1":{"maxLength":1},"né":{}},"additionalProperties":{"type":"null"},
                     "patternProperties":{"^s":{"type":"string","minLength":1},"^n\\w$":{"type":"number"}}})",
      {R"({"s1":"a","né":1,"s2":"ab","n2":1,"x":null})"},
      {R"({"s1":""})", R"({"s1":"ab"})", R"({"né":null})", R"({"s2":null})", R"({"x":1})"});
  check_language(R"({"patternProperties":{"^a$":{}},"unevaluatedProperties":false})",
                 {R"({"a":1})"}, {R"({"b":1})"});
}

TEST_CASE("properties are counted by their distinct names") {
  check_language(
      R"({"properties":{"a":{},"b":{},"c":{}},"required":["c"],"minProperties":2,"maxProperties":2})",
      {R"({"a":1,"c":1})", R"({"c":1,"b":1})"}, {R"({"c":1})", R"({"a":1,"b":1,"c":1})"});
  check_language(R"({"minProperties":2})", {R"({"a":1,"b":1})"},
                 {R"({"a":1})", R"({"a":1,"a":1})"});
  CHECK(!Compiled(R"({"properties":{"a":{},"c":{}},"required":["c"],"maxProperties":1})")
             .may_start(R"({"a)"));
}

TEST_CASE("on request, properties come in any order, each once") {
  std::string schema = R"({"required":["p39"],"properties":{"o":{"properties":{"x":{},"y":{}}})";
  for (int index = 0; index < 40; ++index) schema += R"(,"p)" + std::to_string(index) + R"(":{})";
  check_language(schema + "}}", {R"({"p39": 1, "p7": 2, "o": {"y": 1, "x": 2}, "p38": 3})"},
                 {R"({"p7":1})", R"({"p39":1,"p39":1})", R"({"p39":1,"q":1})"},
                 {.any_order = true});
  check_language("{}", {"{}"}, {"1", R"({"a":1})"}, {.types = json_schema::kObject});
}

}  // namespace
}  // namespace thimble::testing
