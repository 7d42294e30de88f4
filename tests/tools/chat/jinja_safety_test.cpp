// A template is untrusted, and so is what it is given.
#include <doctest/doctest.h>

#include <nlohmann/json.hpp>

#include "tools/chat/jinja/builtins.h"
#include "tools/chat/jinja/json_values.h"
#include "tools/chat/jinja/render.h"

namespace thimble::testing {
namespace {

using Cases = std::initializer_list<std::pair<std::string, const char*>>;

// What came from outside is in «these».
std::string show_origins(std::string_view source, const jinja::Limits& limits = {}) {
  const nlohmann::ordered_json inputs = {
      {"u", " a<b "}, {"n", 7}, {"d", {{"k", {1, "v"}}}}, {"pattern", "%Y"}};
  jinja::Heap heap(limits);
  jinja::Dict& variables = jinja::from_json(heap, inputs, jinja::Origin::outside).dict();
  variables.set(heap, "strftime_now", jinja::make_strftime_now(heap, 1'000'000'000));
  const auto [text, origins] = jinja::render(heap, jinja::parse(source), variables);
  std::string shown;
  bool outside = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool was_outside = std::exchange(outside, origins[at] == jinja::Origin::outside);
    if (outside != was_outside) shown += outside ? "«" : "»";
    shown += text[at];
  }
  return shown + (outside ? "»" : "");
}

void check_refusals(Cases cases) {
  for (const auto& [source, reason] : cases) {
    std::string message;
    try {
      show_origins(source, {.steps = 1 << 18, .bytes = 1 << 22});
    } catch (const jinja::Error& error) {
      message = error.what();
    }
    CAPTURE(source.substr(0, 200));
    CAPTURE(message);
    CHECK(message.find(reason) != std::string::npos);
  }
}

TEST_CASE("every byte keeps its origin") {
  for (const auto& [source, expected] : Cases{
           {"[{{ '<' + u ~ '>' }}]", "[<« a<b »>]"},
           {"{{ ('x' + u + 'y')[0:3] }}{{ ('x' + u)[::-5] }}", "x« a »x"},
           {"{{ ('x' ~ u | trim) | upper }}", "X«A<B»"},
           {"{{ u.replace('<', '|') }}{{ 'x-y' | replace('-', u[1]) }}", "« a»|«b »x«a»y"},
           {"{{ ('x<' + u).split('<') | join('/') }}", "x/« a»/«b »"},
           {"{{ '(%s)' % u }}{{ '({})'.format(u) }}{{ '%6s' % u }}", "(« a<b »)(« a<b »)«  a<b »"},
           {"{{ u | e }}{{ 'x' | safe + u }}", "« a&lt;b »x« a&lt;b »"},
           {"{{ {'t': u} | tojson }}", R"({"t": «" a<b "»})"},
           {"{{ d | tojson }}", R"(«{"k"»: «[1», «"v"]}»)"},
           {"{{ d }}{{ [n] }}", "«{'k': [1, 'v']}»[«7»]"},
           {"{% for k, v in d | dictsort %}{{ k }}={{ v[0] }}{% endfor %}", "«k»=«1»"},
           {"{{ n + 1 }}-{{ n | string | int }}-{{ u | length }}", "«8»-«7»-5"},
           {"{% macro m(x) %}({{ x }}){% endmacro %}{{ m(u) | trim('( ') }}", "«a<b »)"},
           {"{% set t %}x{{ u }}{% endset %}{{ t | list | join }}", "x« a<b »"},
           {"{{ dict(**d) | first }}{{ ('x\n' + u) | indent(1) }}", "«k»x\n « a<b »"},
           {"{{ strftime_now('%Y') }}{{ strftime_now(pattern) }}", "2001«2001»"}}) {
    CAPTURE(source);
    CHECK(show_origins(source) == expected);
  }
}

TEST_CASE("a fault is named, with its line") {
  check_refusals({{"\n\n{{ raise_exception('No ' ~ n) }}", "it says: No 7 (line 3)"},
                  {"\n{% if 1 %}{% endfor %}", "'endfor' where that makes no sense, on line 2"},
                  {"{% include 'other' %}", "'include'"},
                  {"{% break %}", "'break'"},
                  {"{% if 1 %}", "'the end'"},
                  {"{{ 'a", "left open"},
                  {"{% raw %}", "left open"},
                  {"{{ '\\xZZ' }}", "escape"},
                  {"{{ 1x }}", "the number 1x"},
                  {"{{ 'a' + 1 }}", "wrong type: an integer for a string"},
                  {"{{ absent.b }}", "'absent', which is undefined"},
                  {"{{ absent | tojson }}", "'absent'"},
                  {"{{ [].append(1) }}", "'append'"},
                  {"{% set d.k = 1 %}", "a namespace"},
                  {"{% set a, b = [1] %}", "unpacks 1 values"},
                  {"{{ u | wordwrap }}", "filter 'wordwrap'"},
                  {"{{ u is escaped }}", "test 'escaped'"},
                  {"{% macro f() %}{% endmacro %}{{ f(1) }}", "too many arguments"},
                  {"{{ 1 % 0 }}", "'%'"},
                  {"{{ 2147483647 * 2147483647 * 2147483647 }}", "too large"},
                  {"{{ 3 ** 99 }}", "too large"},
                  {"{{ range(5, 0, 0) }}", "step of zero"},
                  {"{{ u[::0] }}", "step of zero"},
                  {"{{ u.split('') }}", "at nothing"},
                  {"{{ '%s %s' % 1 }}", "does not fit"},
                  {"{{ '{:d}'.format('a') }}", "does not suit"},
                  {"{{ '{'.format() }}", "lone brace"}});
}

TEST_CASE("a template that would never end, or take all memory, is stopped") {
  const std::string again = "{% set n = namespace(x='ab') %}{% for i in range(999) %}{% set n.x = ";
  std::string long_sum = "{{ 1";
  while (long_sum.size() < 100'000) long_sum += "+1";
  check_refusals(
      {{"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recurses"},
       {"{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% endfor %}", "work"},
       {again + "n.x + n.x %}{% endfor %}", "too much"},
       {again + "n.x.replace('a', n.x * 2) %}{% endfor %}", "too much"},
       {again + "[n.x] %}{% endfor %}{{ n.x }}", "recurses"},
       {again + "[n.x] %}{% endfor %}{{ n.x == n.x }}", "recurses"},
       {again + "[n.x, n.x] if i < 99 else n.x %}{% endfor %}{{ n.x | tojson }}", "too much"},
       {"{{ 'a' * 99999999999 }}", "too much"},
       {"{{ [1] | tojson(indent=99999999999) }}", "too much"},
       {"{{ '%99999999d' % 1 }}", "too long"},
       {"{{ range(999999999) }}", "too large"},
       {"{{ " + std::string(100'000, '(') + " }}", "nested"},
       {"{{ " + std::string(100'000, '-') + "1 }}", "nested"},
       {long_sum + " }}", "nested"},
       {"{{ " + std::string(1000, 'a') + " }}", "too long"},
       {std::string(2 << 20, 'a'), "longer than"}});
}

TEST_CASE("no one step of a template takes long or much memory") {
  const std::string long_text =
      "{% set n = namespace(x='a') %}{% for i in range(18) %}{% set n.x = n.x + n.x %}{% endfor %}"
      "{% for i in range(9999) %}{% set y = ";
  for (const char* step : {"n.x | length", "n.x.strip(n.x)", "n.x in n.x", "n.x.split(n.x)",
                           "n.x.rfind('b' + n.x[:999])", "n.x | list", "n.x | upper",
                           "n.x[-999999]", "n.x < n.x", "n.x | int", "n.x % ()",
                           "[d] | map(attribute=n.x)", "range(99999) | select('in', range(99999))",
                           "range(99999) | unique", "dict(*range(99999)[:0] + [d] * 999)"})
    check_refusals({{long_text + step + " %}{% endfor %}", "too much"}});

  std::string names = "a";
  while (names.size() < 40'000) names += ",a";
  check_refusals(
      {{"{% for " + names + " in [range(20001)] * 99 %}{% endfor %}", "work"},
       {"{% macro f(" + names + ") %}{% endmacro %}{% for i in range(9999) %}{{ f() }}{% endfor %}",
        "work"}});
}

TEST_CASE("a string or a list that grows turn by turn costs linear time and memory") {
  constexpr uint64_t kTurns = 20'000;
  const std::string source =
      "{% set n = namespace(text='', list=[]) %}{% for i in range(20000) %}"
      "{% set n.text = n.text + u %}{% set n.list = n.list + [u] %}{% set rest = n.list[1:] %}"
      "{% endfor %}{{ n.text | length }} {{ n.list | length }}";
  CHECK(show_origins(source, {.steps = 100 * kTurns, .bytes = 400 * kTurns}) == "100000 20000");
}

TEST_CASE("a loop that a flag has switched off ends there") {
  const auto looking_back = [](const std::string& body) {
    return show_origins(
        "{% for i in range(3000) %}{% set s = namespace(found=false) %}"
        "{% for j in range(i, -1, -1) %}" +
            body + "{% endfor %}{% endfor %}",
        {.steps = 200'000});
  };
  const std::string find = "{% set s.found = true %}x{% endif %}";
  CHECK(looking_back("{% if not s.found %}" + find) == std::string(3000, 'x'));
  CHECK(looking_back("{% if s.found %}{% else %}" + find) == std::string(3000, 'x'));
  CHECK(show_origins("{% for m in [{}, {'a': 1}] %}{% if m.a %}x{% endif %}{% endfor %}"
                     "{% for m in 'ab' %}{% if loop.last %}y{% endif %}{% endfor %}"
                     "{% for m in 'ab' %}{% if d.absent %}{% else %}z{% endif %}{% endfor %}") ==
        "xyzz");
}

}  // namespace
}  // namespace thimble::testing
