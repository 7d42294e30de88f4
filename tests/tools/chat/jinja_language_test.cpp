// The expected texts are what Python's jinja2 gives, as transformers sets it up.
#include <doctest/doctest.h>

#include "tools/chat/jinja/render.h"

namespace thimble::testing {
namespace {

void check_renders(std::string_view source, std::string_view expected) {
  CAPTURE(source);
  jinja::Heap heap;
  CHECK(jinja::render(heap, jinja::parse(source), {}).text == expected);
}

TEST_CASE("white space is trimmed as transformers has it") {
  check_renders("a \n  {% if true %}\n b\n  {% endif %}\nc\n", "a \n b\nc");
  check_renders(
      "a  {%- if true -%}  \n b  {{- ' c ' -}}  d {%+ if true +%}\ne{% endif %}{% endif %}",
      "ab c d \ne");
  check_renders("  {# note #}\na {#- note -#} b\n  {{ 1 }}\n  {%+ if 1 %}x{% endif %}",
                "ab\n  1\n  x");
  check_renders("{% raw %} {{ a }} {% if %}{% endraw %}|{%- raw -%} b {%- endraw %}",
                " {{ a }} {% if %}|b");
  check_renders(R"({{ 'a\n\t\x41\u00e9\U0001F600\101\q\'' "b" }}{{ {'a': {'b': 1}}}})",
                "a\n\tAé😀A\\q'b{'a': {'b': 1}}");
}

TEST_CASE("numbers are Python's") {
  check_renders(
      "{{ 7 // 2 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 7 % -3 }} {{ 7 / 2 }} {{ 4 / 2 }} {{ 2 ** 10 }} "
      "{{ 2 ** -1 }}",
      "3 -4 2 -2 3.5 2.0 1024 0.5");
  check_renders(
      "{{ 1 + 2 * 3 - 1_000 }} {{ 0x1F }} {{ true + 1 }} {{ -7.5 // 2 }} {{ -7.5 % 2 }} {{ 1.5 * 2 "
      "- 0.5 + 1 }}",
      "-993 31 2 -4.0 0.5 3.5");
  check_renders(
      "{{ 1e15 }} {{ 1e16 }} {{ 0.0001 }} {{ 1e-5 }} {{ 0.1 + 0.2 }} {{ 2.5E+3 }} {{ -3 | abs }}",
      "1000000000000000.0 1e+16 0.0001 1e-05 0.30000000000000004 2500.0 3");
  check_renders(
      "{{ ' 12 ' | int }} {{ '1.9' | int }} {{ 'x' | int(7) }} {{ 'ff' | int(base=16) }} {{ none | "
      "int }}",
      "12 1 7 255 0");
  check_renders(
      "{{ '1.5' | float }} {{ 'x' | float }} {{ 2 | float }} {{ 2.5 | round }} {{ 2.675 | round(2) "
      "}}",
      "1.5 0.0 2.0 2.0 2.67");
  check_renders(
      "{{ 1.21 | round(1, 'ceil') }} {{ 1.29 | round(1, 'floor') }} {{ 3 | round }} {{ 2.9 | int "
      "}}",
      "1.3 1.2 3 2");
}

TEST_CASE("comparisons and tests are Python's") {
  check_renders(
      "{{ 1 < 2 <= 2 }} {{ 3 > 2 > 2 }} {{ 1 == 1.0 }} {{ 'a' >= 'b' }} {{ [1, 2] < [1, 3] }} {{ "
      "[1] == (1,) }}",
      "True False True False True False");
  check_renders(
      "{{ {'a': 1, 'b': 2} == {'b': 2, 'a': 1} }} {{ x == y }} {{ none != false }} {{ not 1 in [2] "
      "}}",
      "True True True True");
  check_renders(
      "{{ 'b' in 'abc' }} {{ 'a' in {'a': 1} }} {{ 2 not in [1] }} {{ 1 in x }} {{ 0 or 'a' }} {{ "
      "1 and [] }}",
      "True True True False a []");
  check_renders(
      "{% for v in [x, none, true, 1, 1.5, 'a', [1], {}] %}{% for t in ['defined', 'none', "
      "'boolean', 'number', 'integer', 'float', 'string', 'sequence', 'iterable', 'mapping', "
      "'true'] %}{{ [v] | select(t) | list | length }}{% endfor %} {% endfor %}",
      "00000001100 11000000000 10110000001 10011000000 10010100000 10000011100 10000001100 "
      "10000001110 ");
  check_renders(
      "{{ 3 is odd }} {{ 3 is not even }} {{ 9 is divisibleby 3 }} {{ 1 is sameas true }} {{ 2 is "
      "gt(1) }}",
      "True True True False True");
  check_renders(
      "{{ 'a' is lower }} {{ '1' is upper }} {{ 1 is in [1] }} {{ range is callable }} {{ 0 is "
      "false }}",
      "True False True True False");
  check_renders(
      "{{ 'a' if 0 }}|{{ 'a' if 0 else 'b' if 1 else 'c' }}|{{ x | default('d') }}{{ '' | d('e', "
      "true) }}",
      "|b|de");
}

TEST_CASE("values are printed as Python prints them") {
  check_renders(
      "{{ [1, 'a', none, true, 1.0, (1,), (), {'k': [x]}] }} {{ 1, 2 }} {{ none }}{{ x }}",
      "[1, 'a', None, True, 1.0, (1,), (), {'k': [Undefined]}] (1, 2) None");
  check_renders(R"({{ ["it's", 'a"b', 'a\'"', '\n\\\x00\xa0é\u200b'] }})",
                R"(["it's", 'a"b', 'a\'"', '\n\\\x00\xa0é\u200b'])");
  check_renders(R"({{ {'a': [1, none, true, 1.5], 'é': '<"\n\x01', 2: {}} | tojson }})",
                R"({"a": [1, null, true, 1.5], "é": "<\"\n\u0001", "2": {}})");
  check_renders(
      "{{ {'b': [1, []], 'a': {'c': 'é😀'} } | tojson(indent=2, sort_keys=true, ensure_ascii=true) "
      "}}",
      "{\n  \"a\": {\n    \"c\": \"\\u00e9\\ud83d\\ude00\"\n  },\n  \"b\": [\n    1,\n    []\n  "
      "]\n}");
  check_renders(
      R"({{ {'a': (1, 2)} | tojson(separators=(',', ':')) }} {{ [1] | tojson(indent='\t') }})",
      "{\"a\":[1,2]} [\n\t1\n]");
  check_renders(
      "{{ '%s=%d%% %5.2f %-3s|%03d %r' % ('a', 2, 1.5, 'b', 7, 'c') }} {{ '%s' % [1] }} {{ '%x' | "
      "format(255) }}",
      "a=2%  1.50 b  |007 'c' [1] ff");
  check_renders("{{ '{} {{}} {:>4} {n:.1f}'.format('a', 5, n=2) }} {{ '{1}{0}'.format('a', 'b') }}",
                "a {}    5 2.0 ba");
  check_renders(R"({{ '<' + '<' | safe + '&' }} {{ '<' ~ '<' | safe }} {{ '<\'">' | e | e }})",
                "&lt;<&amp; << &lt;&#39;&#34;&gt;");
}

TEST_CASE("strings are counted in characters") {
  check_renders(
      "{{ 'héé😀' | length }} {{ 'héé😀'[1] }}{{ 'héé😀'[-1] }} {{ 'héllo'[1:-1] }} {{ 'hé'[::-1] }} "
      "{{ 'a'[5] }}",
      "4 é😀 éll éh ");
  check_renders(
      "{{ 'héllo'.find('l') }} {{ 'héllo'.rfind('l') }} {{ 'abab'.find('a', 1) }} {{ 'a'.find('z') "
      "}} {{ 'ab'.index('b') }}",
      "2 3 2 -1 1");
  check_renders(
      "{{ 'éA b-c' | upper }} {{ 'ÉA'.lower() }} {{ 'éA B' | capitalize }} {{ \"it's a-b\".title() "
      "}} {{ \"it's a-b\" | title }}",
      "ÉA B-C éa Éa b It'S A-B It's A-B");
  check_renders(
      "[{{ '\\u3000 a \\n' | trim }}][{{ 'xéaéx'.strip('xé') }}][{{ ' a '.lstrip() }}][{{ "
      "'a\\n\\n'.rstrip('\\n') }}]",
      "[a][a][a ][a]");
  check_renders(
      "{{ 'hé' | list }} {{ 'hé' | last }}{{ 'hé' | first }} {{ 'hé' | reverse }} {{ 'ab' * 2 }}{{ "
      "0 * 'a' }}",
      "['h', 'é'] éh éh abab");
}

TEST_CASE("strings have Python's methods") {
  check_renders(
      "{{ 'a,b,,'.split(',') }} {{ ' a  b '.split() }} {{ ' a b c '.split(none, 1) }} {{ "
      "''.split(',') }}",
      "['a', 'b', '', ''] ['a', 'b'] ['a', 'b c '] ['']");
  check_renders(
      "{{ 'a,b,c'.rsplit(',', 1) }} {{ ' a b c '.rsplit(maxsplit=1) }} {{ "
      "'a\\r\\nb\\n\\nc\\n'.splitlines() }}",
      "['a,b', 'c'] [' a b', 'c'] ['a', 'b', '', 'c']");
  check_renders(
      "{{ 'a=b=c'.partition('=') }} {{ 'a=b=c'.rpartition('=') }} {{ 'a'.partition('=') }} {{ "
      "'a'.rpartition('=') }}",
      "('a', '=', 'b=c') ('a=b', '=', 'c') ('a', '', '') ('', '', 'a')");
  check_renders(
      "{{ 'aaa'.replace('a', 'b', 2) }} {{ 'hé'.replace('', '-') }} {{ 121 | replace(1, 3) }} {{ "
      "'aXa'.count('a') }}",
      "bba -h-é- 323 2");
  check_renders(
      "{{ 'ab'.startswith(('x', 'a')) }} {{ 'ab'.endswith('a') }} {{ 'ab'.removeprefix('a') }}{{ "
      "'ab'.removesuffix('b') }}",
      "True False ba");
  check_renders(
      "{{ '12'.isdigit() }} {{ ''.isalpha() }} {{ 'é1'.isalnum() }} {{ ' '.isspace() }} {{ "
      "'A1'.isupper() }} {{ 'a'.islower() }}",
      "True False True True True True");
  check_renders(
      "{{ '-'.join(['a', 'b']) }} {{ 'a\\n\\nb' | indent(2) }}|{{ 'a\\n\\nb' | indent('>', true, "
      "true) }}",
      "a-b a\n\n  b|>a\n>\n>b");
}

TEST_CASE("lists and dicts are Python's") {
  check_renders(
      "{{ [1, 2, 3, 4][::-2] }} {{ [1, 2, 3][-2:] }} {{ [1, 2][5:] }} {{ [1, 2][-1] }} {{ [1][-2] "
      "}} {{ [[1]].0.0 }}",
      "[4, 2] [2, 3] [] 2  1");
  check_renders(
      "{{ range(3) | list }} {{ range(9, 0, -3)[1:] | list }} {{ [1] * 2 + [2] }} {{ [1, 2, "
      "1].count(1) }} {{ [1, 2].index(2) }}",
      "[0, 1, 2] [6, 3] [1, 1, 2] 2 1");
  check_renders(
      "{% set a = [1] + [2] %}{% set b = a + [3] %}{% set c = a + [4] %}{{ a }}{{ b }}{{ c }}",
      "[1, 2][1, 2, 3][1, 2, 4]");
  check_renders(
      "{% set a = 'x' ~ 1 %}{% set b = a + 'b' %}{% set c = a + 'c' %}{{ a }} {{ b }} {{ c }} {{ b "
      "+ b }}",
      "x1 x1b x1c x1bx1b");
  check_renders(
      "{% set d = {'b': 1, 'a': none, 'b': 2} %}{{ d.get('a', 1) }} {{ d.get('z') }} {{ d.keys() | "
      "list }} {{ d.values() | list }} {{ d | items | list }} {{ d.copy() | length }}",
      "None None ['b', 'a'] [2, None] [('b', 2), ('a', None)] 2");
  check_renders(
      "{% set d = {'items': 1} %}{{ d['items'] }} {{ d.items is callable }} {{ {}['items'] is "
      "defined }} {{ none.a is defined }}",
      "1 True True False");
  check_renders(
      "{{ dict(a=1) }} {{ dict([('a', 1)], **{'b': 2}) }} {{ dict({'a': 1}, a=2) }} {{ range(*[1, "
      "3]) | list }}",
      "{'a': 1} {'a': 1, 'b': 2} {'a': 2} [1, 2]");
  check_renders(
      "{{ ['b', 'A', 'a'] | sort }} {{ ['b', 'A', 'a'] | sort(true, true) }} {{ {'b': 1, 'A': 2} | "
      "dictsort }} {{ {'b': 1, 'A': 2} | dictsort(by='value') }}",
      "['A', 'a', 'b'] ['b', 'a', 'A'] [('A', 2), ('b', 1)] [('b', 1), ('A', 2)]");
  check_renders(
      "{{ [3, 1, 2] | min }}{{ [3, 1, 2] | max }} {{ [1, 2] | sum }} {{ ['a', 'A', 'b'] | unique | "
      "join }} {{ [] | first }}",
      "13 3 ab ");
  check_renders(
      "{% set l = [{'a': {'b': 1}}, {'a': {'b': 0}}, {'a': {}}] %}{{ l | map(attribute='a.b', "
      "default=9) | join(',') }} {{ l | selectattr('a.b') | list }} {{ l | rejectattr('a.b', "
      "'defined') | list }}",
      "1,0,9 [{'a': {'b': 1}}] [{'a': {}}]");
  check_renders(
      "{{ ['a', 'b'] | map('replace', 'a', 'c') | reject('equalto', 'b') | list }} {{ 'true' if [] "
      "| select }} {{ none | map('trim') | list }}",
      "['c'] true []");
}

TEST_CASE("loops know where they are") {
  check_renders(
      "{% for i in 'abc' %}{{ loop.index }}{{ loop.revindex }}{{ loop.revindex0 }}{{ loop.length "
      "}}{{ loop.previtem }}-{{ loop.nextitem }}{{ loop.cycle('x', 'y') }}{{ '<' if loop.first "
      "}}{{ '>' if loop.last }} {% endfor %}",
      "1323-bx< 2213a-cy 3103b-x> ");
  check_renders(
      "{% for i in range(9) if i is odd %}{% if i == 3 %}{% continue %}{% elif i > 5 %}{% break "
      "%}{% endif %}{{ i }}/{{ loop.length }} {% endfor %}",
      "1/4 5/4 ");
  check_renders(
      "{% for i in x %}a{% else %}empty{% endfor %} {% for k, (a, b) in {'k': [1, 2]}.items() %}{{ "
      "k }}{{ a }}{{ b }}{% endfor %}",
      "empty k12");
  check_renders(
      "{% set n = namespace(done=false) %}{% for i in range(5) if not n.done %}{{ i }}{% set "
      "n.done = i == 1 %}{% endfor %}",
      "01");
}

TEST_CASE("variables have Jinja's scopes") {
  check_renders(
      "{% set a = 1 %}{% for i in [1, 2] %}{{ a }}{% set a = a + 5 %}{{ a }}{% endfor %}{{ a }}{{ "
      "i }}{% if 1 %}{% set a = 2 %}{% endif %}{{ a }}",
      "161612");
  check_renders(
      "{% set a = 1 %}{% macro f() %}{{ a }}{{ i }}{% endmacro %}{% set a = 2 %}{% for i in [7] "
      "%}{% set a = 3 %}{{ f() }}{% endfor %}",
      "2");
  check_renders(
      "{% macro f(n, tail='!', other=n) %}{{ n }}{{ f(n - 1, tail=tail) if n else tail }}{% "
      "endmacro %}{{ f(2) }}{{ f(0, '?') | length }}",
      "210!2");
  check_renders(
      "{% macro f(g) %}<{{ caller(g) }}>{% endmacro %}{% set a = 1 %}{% call(b) f(2) %}{{ a }}{{ b "
      "}}{% endcall %}",
      "<12>");
  check_renders(
      "{% set t | trim | replace('A', 'b') %} A {% set u = 1 %}{% endset %}[{{ t }}{{ u }}]{% "
      "filter upper %}a{% endfilter %}",
      "[b]A");
  check_renders(
      "{% set a, b = 1, 2 %}{% with a = 3, c = 4 %}{{ a }}{{ c }}{% endwith %}{% generation %}{% "
      "set a = 5 %}{{ a }}{% endgeneration %}{{ a }}{{ b }}",
      "34512");
}

}  // namespace
}  // namespace thimble::testing
