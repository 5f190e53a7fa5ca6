feature() {
    mkdir -p ".aidd/features/$1"
    printf '{"id": "%s", "title": "%s", "description": "%s", "priority": %s, "dependencies": [%s], "verify": "%s"}\n' \
        "$1" "$2" "$2, as the spec describes." "$3" "$4" "$5" > ".aidd/features/$1/feature.json"
}

program() {
    printf '%s\n' '#!/bin/sh' 'export LC_ALL=C' "$@" > tally
    chmod +x tally
}

# Two features change different lines of the program, so that parallel jobs have something to merge.
replace() {
    OLD=$1 NEW=$2 awk '{ print ($0 == ENVIRON["OLD"] ? ENVIRON["NEW"] : $0) }' tally > tally.new
    cat tally.new > tally
    rm tally.new
}

count='count() { tr -cs A-Za-z "[\n*]" | tr A-Z a-z | grep . | sort | uniq -c | sort -k1,1nr -k2 | sed "s/^ *//"; }'
options='usage() { echo "usage: tally [-n N] [FILE...]" >&2; exit 2; }
last=\$
while getopts n: option; do
    [ "$option" = n ] && [ "$OPTARG" -gt 0 ] 2> /dev/null || usage
    last=$OPTARG
done
shift $((OPTIND - 1))'
files='for file; do
    [ -f "$file" ] && [ -r "$file" ] || { echo "tally: cannot read $file" >&2; exit 1; }
done
input() { awk 1 "$@"; }'

case $AIDD_MODE:$AIDD_FEATURE in
initializer:*)
    feature count 'Count words' 1 '' "echo b a B | sh tally | head -n 1 | grep -qx '2 b'"
    feature top 'Print only the top words' 2 '"count"' "echo b a B | sh tally -n 1 | tail -n 1 | grep -qx '2 b'"
    feature files 'Read files' 3 '"count"' "sh tally tally < /dev/null | grep -q ' bin'"
    echo 'checks = ["sh tests/run.sh"]' > .aidd/config.toml
    mkdir -p tests
    echo 'sh -n tests/run.sh' > tests/runner.test
    printf '%s\n' 'n=0 status=0' 'for test in tests/*.test; do' '    n=$((n + 1))' \
        '    if sh -e "$test" < /dev/null; then echo "ok $n - $test"; else echo "not ok $n - $test"; status=1; fi' \
        'done' 'echo "1..$n"' 'exit $status' > tests/run.sh
    ;;
coding:count)
    program "$count" 'last=\$' '' 'input() { cat; }' '' 'input "$@" | count | sed -n "1,${last}p"'
    echo '[ "$(echo "b, a B" | ./tally | tr "\n" /)" = "2 b/1 a/" ]' > tests/count.test
    ;;
coding:top)
    replace 'last=\$' "$options"
    echo '[ "$(echo b a B | ./tally -n 1)" = "2 b" ]' > tests/top.test
    ;;
coding:files)
    replace 'input() { cat; }' "$files"
    echo './tally absent 2>&1 | grep -q absent' > tests/files.test
    ;;
*)
    echo "nothing is scripted for $AIDD_MODE $AIDD_FEATURE" >&2
    false
    ;;
esac
