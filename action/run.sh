#!/usr/bin/env bash
# Turns the action's inputs into arguments, and becomes aidd.
set -euo pipefail

arguments=(--push "--branch=$INPUT_BRANCH" "--project-dir=$INPUT_PROJECT_DIR")
for pair in "max-time=$INPUT_MAX_TIME" "max-cost=$INPUT_MAX_COST" "cli=$INPUT_CLI" "model=$INPUT_MODEL"; do
    if [[ -n ${pair#*=} ]]; then arguments+=("--$pair"); fi
done
while read -r line; do
    if [[ $line =~ ^(--[a-z-]+)[[:space:]]+(.*)$ ]]; then
        arguments+=("${BASH_REMATCH[1]}=${BASH_REMATCH[2]}")
    elif [[ -n $line ]]; then
        arguments+=("$line")
    fi
done <<< "${INPUT_ARGS//$'\r'/}"

# The project's scripts have no business with the steps that follow.
unset GITHUB_ENV GITHUB_PATH GITHUB_OUTPUT GITHUB_STATE GITHUB_STEP_SUMMARY
exec aidd "${arguments[@]}"
