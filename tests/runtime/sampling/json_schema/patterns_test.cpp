#include <nlohmann/json.hpp>

#include "tests/runtime/sampling/json_schema/language.h"

namespace thimble::testing {
namespace {

Texts as_json(Texts texts) {
  for (std::string& text : texts) text = nlohmann::json(text).dump();
  return texts;
}

void check_strings(const nlohmann::json& schema, const Texts& accepted, const Texts& refused) {
  check_language(schema.dump(), as_json(accepted), as_json(refused));
}

void check_pattern(const std::string& pattern, const Texts& accepted, const Texts& refused) {
  check_strings({{"pattern", pattern}}, accepted, refused);
}

TEST_CASE("a pattern is searched for, unless it is anchored") {
  check_pattern("ab", {"ab", "xaaby", "é\nab\n"}, {"", "a b", "ba"});
  check_pattern("^a|b$", {"ax", "xb"}, {"xa", "bx", "b\n"});
  check_pattern(R"(\A(^a$)?\Z)", {"", "a"}, {"aa"});
  check_pattern("", {"", "x"}, {});
}

TEST_CASE("a pattern has groups, repeats, classes and escapes") {
  check_pattern("^(?:ab|c){2,3}?d*(?<n>e+)(?P<m>f)?g{0}()*$", {"abce", "cccddeef"},
                {"abe", "cccce", "cc", "cceg"});
  check_pattern("^(a?){2,}b{2}x{y{1$", {"bbx{y{1", "aaabbx{y{1"}, {"abx{y{1"});
  check_pattern(R"(^[]a-c-][^\d\s][+-\w]\x41\u00e9\t\0\.\é$)", {std::string("]x-Aé\t\0.é", 11)},
                {"d"});
  check_pattern(R"(^.["\\]\p{Lu}\P{L}\p{Ll}\p{L}\D\S$)", {"😀\"Ж1é語é語", "a\\A.aaaa"},
                {"\n\"A.aaaa", "a\"a.aaaa"});
  check_pattern("^[a-z]{3,4000}$", {"abc", repeated("a", 4000)}, {"ab", repeated("a", 4001)});
}

TEST_CASE("where engines differ on a character, it is not written") {
  check_pattern(R"(^\w\W\s\S.$)", {"a- aa"},
                {"é- aa", "aé aa", "a-\u00a0aa", "a- \u00a0a", "a- a\r"});
  check_strings({{"type", "string"}, {"not", {{"pattern", R"(^\w$)"}}}}, {"-", "ab"},
                {"a", "é", "a\n"});
}

TEST_CASE("lookaheads at the start are enforced") {
  check_pattern(R"(^(?=.*\d)(?!.*\.\.)(?:[a-z.]|\d){2,}$)", {"a.1", "11"}, {"ab", "a..1", "1"});
}

TEST_CASE("a pattern that cannot be enforced is refused") {
  for (const std::string& pattern : Texts{"(",
                                          "a)",
                                          "[a",
                                          "[b-a]",
                                          "*",
                                          "a**",
                                          "a{2,1}",
                                          "a{,2}",
                                          "\\",
                                          "\\1",
                                          "\\b",
                                          "\\xg0",
                                          "\\p{Han}",
                                          "(?i)a",
                                          "a(?=b)",
                                          "(?<=a)b",
                                          "^(?=a",
                                          "[[:alpha:]]",
                                          "a.{20}",
                                          "(a{99}){99}",
                                          "a{999999999}",
                                          repeated("(", 40) + repeated(")", 40),
                                          "^" + repeated("(?=a)", 40),
                                          repeated("a", 20'000)})
    check_refusal(nlohmann::json{{"pattern", pattern}}.dump(), Code::unsupported, R"("pattern")");
  check_refusal(R"({"pattern":"^a{200}b*$","minLength":9000})", Code::unsupported, R"("pattern")");
}

TEST_CASE("no character is taken after which a pattern and its lengths cannot both be met") {
  const Compiled compiled(R"({"pattern":"^(a{3}|b{5}|c{7}|(dd)+e)$","minLength":4,"maxLength":6})");
  CHECK(compiled.accepts(R"("bbbbb")"));
  CHECK(compiled.accepts(R"("dddde")"));
  for (const char* start : {"\"a", "\"c", "\"dde", "\"ddddd", "\"\\"})
    CHECK(!compiled.may_start(start));
  check_refusal(R"({"pattern":"^(aa)+$","minLength":3,"maxLength":3})", Code::invalid_argument, "");

  const Compiled wide(R"({"pattern":"^é$"})");
  CHECK(wide.accepts(R"("\u00E9")"));
  for (const char* start : {"\"\xC2", "\"\xE0", "\"\\n", "\"\\u01", "\"\\u00f"})
    CHECK(!wide.may_start(start));
}

TEST_CASE("a date is a day of the calendar") {
  const Compiled compiled(R"({"format":"date"})");
  const auto two_digits = [](int number) { return std::to_string(100 + number).substr(1); };
  for (const int year : {1900, 1996, 2000, 2010, 2023, 2024}) {
    const bool leaps = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    const std::array days = {0, 31, leaps ? 29 : 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 0};
    for (int month = 0; month <= 13; ++month) {
      for (int day = 0; day <= 32; ++day) {
        const std::string date =
            std::to_string(year) + "-" + two_digits(month) + "-" + two_digits(day);
        REQUIRE_MESSAGE(compiled.accepts('"' + date + '"') == (day > 0 && day <= days[month]),
                        date);
      }
    }
  }
}

TEST_CASE("formats take their usual values") {
  const auto check_format = [](const char* name, const Texts& accepted, const Texts& refused) {
    check_strings({{"format", name}}, accepted, refused);
  };
  check_format("date-time", {"2024-02-29T23:59:59Z", "2024-01-01T00:00:00.123-05:30"},
               {"2024-01-01T24:00:00Z", "2024-01-01T00:00:00"});
  check_format("time", {"09:30:00+01:00"}, {"9:30:00Z", "09:60:00Z"});
  check_format("duration", {"P3D", "PT1H30M", "P1Y2M3DT4S", "P2W", "PT0.5S"},
               {"P", "PT", "P1DT", "P1H"});
  check_format("uuid", {"123e4567-e89b-12d3-A456-426614174000"},
               {"123e4567e89b12d3a456426614174000"});
  check_format("email", {"a.b+c@mail.example.com"}, {"a..b@c.com", "a@b", "a@b.test"});
  check_format("hostname", {"localhost", "a-1.example.com"}, {"-a", "a.", repeated("a", 64)});
  check_format("ipv4", {"192.168.0.255"}, {"1.2.3.256", "1.2.3.04", "1.2.3"});
  check_format("ipv6", {"::", "::1", "2001:db8::8a2e:370:7334", "1:2:3:4:5:6:7:8"},
               {"1::2::3", "1:2:3:4::5:6:7:8"});
  check_format(
      "uri",
      {"https://example.com:8080/a/b%20c?d=~e#f", "mailto:a@b.c", "file:///a", "spotify:track:4u",
       "media-source://media_source/a.mp3", "sqlite:///a.db", "postgresql://me@localhost:60000/db"},
      {"example.com", "http://a b", "http://"});
  check_format("uri-reference", {"../a?b", "/a/", "", "http://a.b"}, {"a b", "%"});
  check_format("json-pointer", {"", "/a~1b/0"}, {"a", "/~2"});
  check_format("relative-json-pointer", {"0#", "10/a"}, {"01", "/a"});
  check_format("regex", {R"(^[a-z]+\d{2}$)"}, {"(", "a**"});
  check_strings({{"format", "uri"}, {"pattern", "^https"}, {"maxLength", 12}}, {"https://a.bc"},
                {"http://a.bc", "https://a.bcd"});
}

}  // namespace
}  // namespace thimble::testing
