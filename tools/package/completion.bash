# shellcheck shell=bash
# Completes the thimble command from its own --help, so that the two cannot disagree.

_thimble_commands() {
  "$1" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p'
}

# A line for each flag of a command, such as "-f,--file FILE".
_thimble_flags() {
  "$1" "$2" --help 2>/dev/null | sed -n 's/^  \(-[^ ]*\( [^ ][^ ]*\)\?\).*/\1/p'
}

_thimble() {
  local program=${1/#\~\//$HOME/} word=$2 previous=$3 choices names value
  if ((COMP_CWORD == 1)); then
    choices="$(_thimble_commands "$program") --help --version"
  else
    while read -r names value; do
      # A flag's value is left to the shell, which offers files.
      [[ -z $value || ,$names, != *,"$previous",* ]] || return 0
      [[ $word != -* ]] || choices+=" ${names//,/ }"
    done < <(_thimble_flags "$program" "${COMP_WORDS[1]}")
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _thimble thimble
