# Writes the enums of common/protocol.h as Python: FRAME_DONE becomes Frame.DONE.
BEGIN { print "\"\"\"Made from common/protocol.h.\"\"\"" }
/^enum / { split($2, words, "_"); print "class " toupper(substr($2, 1, 1)) substr(words[1], 2) ":"; value = -1 }
/^    [A-Z]+_[A-Z_]+(,| =)/ {
    name = $1; sub(/^[A-Z]+_/, "", name); sub(/,/, "", name)
    value = $2 == "=" ? substr($3, 1, length($3) - 1) : value + 1
    print "    " name " = " value
}
