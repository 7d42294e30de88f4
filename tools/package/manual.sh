#!/bin/bash
# usage: manual.sh THIMBLE PAGE
# Writes the manual page from the command's own --help, so that the two cannot disagree.
set -euo pipefail
readonly thimble=$1 page=$2

# Turns one --help into roff. A name and its description are parted by two spaces or more.
to_roff() {
  # shellcheck disable=SC2016
  sed -e 's/\\/\\e/g; s/-/\\-/g; s/\x27/\\(aq/g; s/`\([^`]*\)`/\\fB\1\\fR/g; s/~/\\(ti/g' | awk '
    /^$/ { if (examples) print ".EE\n.RE"; examples = 0; print ".PP"; next }
    /^Usage: / { print ".PP\n\\fB" substr($0, 8) "\\fR"; next }
    /^Examples:$/ { print "\\fI" $0 "\\fR\n.RS 2\n.EX"; examples = 1; next }
    /^[A-Z][A-Za-z ]*:$/ { print "\\fI" $0 "\\fR"; next }
    examples || /^   / || !/^  / { sub(/^ +/, ""); print "\\&" $0; next }
    {
      sub(/^  /, "")
      name = $0; text = ""
      if (match($0, /  +/)) { name = substr($0, 1, RSTART - 1); text = substr($0, RSTART + RLENGTH) }
      gsub(/,\\-/, ", \\-", name)
      print ".TP\n\\fB" name "\\fR"
      if (text != "") print "\\&" text
    }
    END { if (examples) print ".EE\n.RE" }' | uniq
}

overview=$("$thimble" --help)
commands=$(sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p' <<<"$overview")
{
  printf '.TH THIMBLE 1 "" "%s" "User Commands"\n.nh\n.ad l\n' "$("$thimble" --version)"
  printf '.SH NAME\nthimble \\- %s\n' "$(sed -n '1s/^\(.\)\(.*\)\.$/\l\1\2/p' <<<"$overview")"
  echo .SH DESCRIPTION
  to_roff <<<"$overview"
  for command in $commands; do
    # A static build has no converter or server to ask.
    help=$("$thimble" "$command" --help 2>/dev/null) || continue
    echo ".SH THIMBLE ${command^^}"
    to_roff <<<"$help"
  done
  cat <<'END'
.SH EXIT STATUS
0 done; 1 bad input or file; 2 wrong usage; 3 the budget is too small, or a limit was exceeded.
END
} >"$page.partial"
mv "$page.partial" "$page"
