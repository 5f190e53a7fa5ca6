block() { send "{\"type\":\"assistant\",\"message\":{\"id\":\"m$turn\",\"model\":\"claude-sonnet-4-5\",\"content\":[$1],\"usage\":{\"input_tokens\":70,\"cache_read_input_tokens\":30,\"output_tokens\":1}}}"; }
say() {
    for piece; do
        send "{\"type\":\"stream_event\",\"event\":{\"type\":\"content_block_delta\",\"delta\":{\"text\":\"$piece\"}}}"
    done
    block "{\"type\":\"text\",\"text\":\"$(printf %s "$@")\"}"
}
call() { block "{\"type\":\"tool_use\",\"id\":\"t\",\"name\":\"Bash\",\"input\":{\"command\":\"$1\"}}"; }
returns() { send "{\"type\":\"user\",\"message\":{\"content\":[{\"type\":\"tool_result\",\"tool_use_id\":\"t\",\"content\":\"$1\"}]}}"; }
heartbeat() { send '{"type":"tool_progress","heartbeat":true}'; }
retry() { send "{\"type\":\"system\",\"subtype\":\"api_retry\",\"error_status\":$1,\"error\":\"x\",\"retry_delay_ms\":${2}000}"; }
fail() {
    send '{"type":"assistant","error":"x","message":{"model":"<synthetic>","content":[{"type":"text","text":"API Error"}]}}'
    send "{\"type\":\"result\",\"subtype\":\"success\",\"is_error\":true,\"api_error_status\":$1,\"result\":\"$2\"}"
}
finish() { send '{"type":"result","is_error":false,"total_cost_usd":0.25,"modelUsage":{"m":{"inputTokens":70,"cacheReadInputTokens":30,"outputTokens":9}}}'; }

react() {
    case $line in
    '{"type":"user"'*) take_turn ;;
    *'"subtype":"interrupt"'*)
        returns interrupted
        send '{"type":"result","is_error":true,"terminal_reason":"aborted_tools"}'
        ;;
    esac
}
