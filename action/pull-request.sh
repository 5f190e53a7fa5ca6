#!/usr/bin/env bash
# Opens the branch's pull request, or gives the open one the new report.
set -euo pipefail

cd -- "$INPUT_PROJECT_DIR"
pushed=refs/remotes/origin/$INPUT_BRANCH
if [[ $INPUT_BRANCH == "$INPUT_BASE" ]] || ! git show-ref -q --verify "$pushed" || git diff --quiet HEAD "$pushed" --; then
    echo "The branch has nothing to propose."
    exit
fi

export GH_ENTERPRISE_TOKEN=$GH_TOKEN GH_PROMPT_DISABLED=1 GH_HOST=${GITHUB_SERVER_URL#*://}
export GH_REPO=$GH_HOST/$GITHUB_REPOSITORY
# A fork may have a branch of the same name.
url=$(gh pr list --head "$INPUT_BRANCH" --base "$INPUT_BASE" --state open --json url,isCrossRepository \
    --jq 'map(select(.isCrossRepository | not))[0].url // empty')
if [[ -n $url ]]; then
    gh pr edit "$url" --body-file "$REPORTS/report.md"
elif ! url=$(gh pr create --head "$INPUT_BRANCH" --base "$INPUT_BASE" --title "$INPUT_TITLE" --body-file "$REPORTS/report.md"); then
    echo "::error::The work is pushed, but has no pull request. The job needs 'pull-requests: write', and the repository's settings must allow Actions to create pull requests."
    exit 1
fi
echo "url=$url" >> "$GITHUB_OUTPUT"
