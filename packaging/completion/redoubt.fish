# Completion for redoubt. Where the program offers nothing, fish offers files.

function __redoubt_offers
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l offers ($words[1] complete -- $words[2..] "$typed" 2>/dev/null)
    set -q offers[1]; and printf '%s\n' $offers
end

complete -c redoubt -n '__redoubt_offers >/dev/null' -f -a '(__redoubt_offers)'
