#compdef sonde
# Completion for Zsh. Commands, options and their choices come from Sonde's own help.

local sonde=$words[1] command=$words[2] dashes=$words[(i)--]
local -a choices

if ((CURRENT == 2)) || [[ $command == help ]]; then
    choices=(${(f)"$($sonde --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\)  */\1:/p')"})
    _describe command choices
    return
fi
if ((dashes < CURRENT)) && [[ $command == (record|stat|top) ]]; then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
    return
fi

local option=$words[CURRENT-1]
compset -P '--*=' && option=${IPREFIX%=}
case $option in
--view | --by | --engine | --scaling | --format | -f)
    compadd -- ${(f)"$($sonde $command $option help 2>/dev/null)"}
    ;;
--event | -e) compadd -- ${(f)"$($sonde events | awk 'NR > 1 && $3 == "yes" { print $1 }')"} ;;
--pid | -p) _pids ;;
*)
    if [[ $PREFIX == -* ]]; then
        choices=(${(f)"$(ARGP_HELP_FMT=rmargin=999,opt-doc-col=50 $sonde $command --help 2>/dev/null |
            sed -n 's/^  \(-., \|    \)\(--[a-z-]*\)[^ ]* */\2:/p')"})
        _describe option choices
    else
        _files
    fi
    ;;
esac
