item() { notify "item/$1" "{\"threadId\":\"main\",\"item\":$2}"; }
ended() { notify turn/completed "{\"threadId\":\"${3:-main}\",\"turn\":{\"status\":\"$1\",\"error\":$2}}"; }
error() { echo "{\"message\":\"$2\",\"codexErrorInfo\":{\"httpConnectionFailed\":{\"httpStatusCode\":$1}}}"; }
say() {
    for piece; do notify item/agentMessage/delta "{\"delta\":\"$piece\"}"; done
    item completed "{\"type\":\"agentMessage\",\"text\":\"$(printf %s "$@")\"}"
}
call() { item started "{\"type\":\"commandExecution\",\"id\":\"t\",\"command\":\"$1\"}"; }
returns() { item completed "{\"type\":\"commandExecution\",\"id\":\"t\",\"status\":\"completed\",\"aggregatedOutput\":\"$1\"}"; }
heartbeat() { notify thread/status/changed '{"threadId":"main"}'; }
retry() { notify error "{\"threadId\":\"main\",\"willRetry\":true,\"error\":$(error "$1" again)}"; }
fail() { ended failed "$(error "$1" "$2")"; }
finish() {
    notify thread/tokenUsage/updated '{"threadId":"main","tokenUsage":{"total":{"inputTokens":100,"cachedInputTokens":30,"outputTokens":9}}}'
    ended completed null
}

react() {
    case $line in
    *'"method":"initialize"'*) answer "$id" '{}' ;;
    *'"method":"thread/start"'*) answer "$id" '{"thread":{"id":"main"},"model":"claude-sonnet-4-5"}' ;;
    *'"method":"turn/start"'*)
        notify turn/started '{"threadId":"main","turn":{"id":"now"}}'
        take_turn
        ;;
    *'"method":"turn/interrupt"'*'"turnId":"now"'*)
        returns interrupted
        ended interrupted null
        ;;
    esac
}
