# Gemini's input count includes the cache, and OpenCode's does not.
if [ "$1" = --acp ]; then input=100; else input=70; fi

update() { notify session/update "{\"sessionId\":\"s\",\"update\":{\"sessionUpdate\":\"$1\",$2}}"; }
say() {
    for piece; do update agent_message_chunk "\"content\":{\"type\":\"text\",\"text\":\"$piece\"}"; done
}
call() {
    update tool_call "\"toolCallId\":\"t\",\"status\":\"in_progress\",\"title\":\"bash\",\"kind\":\"execute\",\"rawInput\":{\"command\":\"$1\"}"
}
returns() { update tool_call_update "\"toolCallId\":\"t\",\"status\":\"completed\",\"content\":[{\"content\":{\"text\":\"$1\"}}]"; }
heartbeat() { update available_commands_update '"availableCommands":[]'; }
retry() { update agent_thought_chunk "\"content\":{\"text\":\"[Retry 1/10] {\\\"error\\\":{\\\"code\\\":$1}}. Retrying in ${2}s...\"}"; }
fail() { send "{\"id\":$prompt,\"error\":{\"code\":$1,\"message\":\"$2\"}}"; }
finish() {
    update usage_update '"used":109,"cost":{"amount":0.25}'
    answer "$prompt" "{\"stopReason\":\"${1:-end_turn}\",\"usage\":{\"inputTokens\":$input,\"cachedReadTokens\":30,\"outputTokens\":9}}"
}

react() {
    case $line in
    *'"method":"initialize"'*) answer "$id" '{}' ;;
    *'"method":"session/new"'*) answer "$id" '{"sessionId":"s"}' ;;
    *'"configId":"model","value":"absent"'*) send "{\"id\":$id,\"error\":{\"code\":-32602,\"message\":\"no such model\"}}" ;;
    *'"method":"session/set_config_option"'*) answer "$id" '{}' ;;
    *'"method":"session/prompt"'*)
        prompt=$id
        take_turn
        ;;
    *'"method":"session/cancel"'*)
        returns interrupted
        answer "$prompt" '{"stopReason":"cancelled"}'
        ;;
    esac
}
