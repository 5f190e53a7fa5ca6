#!/usr/bin/env bash
# Builds aidd unless it is installed, and removes the token that actions/checkout leaves for later steps.
set -euo pipefail

cd -- "$INPUT_PROJECT_DIR"
if ! git remote get-url origin > /dev/null; then
    echo "::error::There is no clone here. Run actions/checkout before aidd."
    exit 1
fi

forget_token() {
    local key value
    while read -r key value; do
        case $key in
        http.*extraheader)
            if grep -qi '^authorization:' <<< "$value"; then git config --local --fixed-value --unset-all "$key" "$value"; fi
            ;;
        includeif.*)
            if [[ $value == */git-credentials-*.config ]]; then
                git config --local --fixed-value --unset-all "$key" "$value"
                if [[ $value == "$RUNNER_TEMP"/* ]]; then rm -f -- "$value"; fi
            fi
            ;;
        esac
    done < <(git config --local --get-regexp '^(http\..*extraheader|includeif\..*\.path)$' | sort -u)
}
forget_token
# shellcheck disable=SC2016
git submodule --quiet foreach --recursive 'echo "$toplevel/$sm_path"' | while read -r submodule; do
    (cd -- "$submodule" && forget_token)
done

if ! command -v aidd > /dev/null; then
    # From the action's folder, so that the project's toolchain file and cargo settings do not apply.
    (cd "$GITHUB_ACTION_PATH" && cargo install --locked --path . --root "$RUNNER_TEMP/aidd")
    echo "$RUNNER_TEMP/aidd/bin" >> "$GITHUB_PATH"
fi

# A runner that is used again must resume from the branch, not from a journal of some earlier night.
echo "state=$(mktemp -d "$RUNNER_TEMP/aidd-state.XXXXXX")" >> "$GITHUB_OUTPUT"
