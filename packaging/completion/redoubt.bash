# shellcheck shell=bash
# Completion for redoubt. Where the program offers nothing, bash offers files.

_redoubt() {
    local words
    # Not COMP_WORDS, in which bash has split --flag=value.
    read -ra words <<<"${COMP_LINE:0:COMP_POINT}"
    [[ ${COMP_LINE:COMP_POINT-1:1} == [[:space:]] ]] && words+=("")
    mapfile -t COMPREPLY < <("${1/#\~/$HOME}" complete -- "${words[@]:1}" 2>/dev/null)
    [[ $COMP_WORDBREAKS != *=* ]] || COMPREPLY=("${COMPREPLY[@]#*=}")
}

complete -o default -F _redoubt redoubt
