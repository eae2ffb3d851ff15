# Completion for Bash. Commands, options and their choices come from Sonde's own help.
# shellcheck shell=bash disable=SC2034,SC2154,SC2207

_sonde_offer() {
    COMPREPLY=($(compgen -W "$1" -- "$cur"))
}

# Prints the index of the command to be profiled, if one has been typed.
_sonde_profiled_command() {
    local at
    for ((at = 2; at <= COMP_CWORD; at++)); do
        if [[ ${COMP_WORDS[at - 1]} == -- ]]; then
            echo "$at"
            return
        fi
    done
}

_sonde() {
    local cur prev words cword split offset
    _init_completion -s || return
    local sonde=${words[0]} command=${words[1]}

    if ((cword == 1)) || [[ $command == help ]]; then
        _sonde_offer "$("$sonde" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')"
        return
    fi
    offset=$(_sonde_profiled_command)
    if [[ $offset && $command == @(record|stat|top) ]]; then
        _command_offset "$offset"
        return
    fi
    case $prev in
    --view | --by | --engine | --scaling | --format | -f)
        _sonde_offer "$("$sonde" "$command" "$prev" help 2>/dev/null)"
        ;;
    --event | -e) _sonde_offer "$("$sonde" events | awk 'NR > 1 && $3 == "yes" { print $1 }')" ;;
    --pid | -p) _pids ;;
    *)
        if [[ $cur == -* ]]; then
            _sonde_offer "$("$sonde" "$command" --help 2>/dev/null |
                sed -n 's/^  \(-., \|    \)\(--[a-z-]*\).*/\2/p')"
        else
            _filedir
        fi
        ;;
    esac
}

complete -F _sonde sonde
