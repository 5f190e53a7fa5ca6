#!/usr/bin/env bash
# Writes the reports and the job summary, and bundles work that has not reached the remote.
set -euo pipefail

cd -- "$INPUT_PROJECT_DIR"
folder=$(mktemp -d "$RUNNER_TEMP/aidd-report.XXXXXX")
for pair in markdown:md html:html json:json junit:xml; do
    file=$folder/report.${pair#*:}
    aidd report --format "${pair%:*}" > "$file" || rm "$file"
done
if [[ ! -f $folder/report.md ]]; then
    echo "aidd has nothing to report. The job's log says why." > "$folder/report.md"
fi
cat "$folder/report.md" >> "$GITHUB_STEP_SUMMARY"

if [[ -n $(git rev-list -1 --ignore-missing "refs/heads/$INPUT_BRANCH" --not HEAD --remotes=origin) ]]; then
    git bundle create -q "$folder/unpushed.bundle" "refs/heads/$INPUT_BRANCH" --branches='aidd/*' --not HEAD
    printf '\n%s\n' "**The push failed.** The commits are in unpushed.bundle, in this run's artifacts." >> "$GITHUB_STEP_SUMMARY"
fi

{
    echo "folder=$folder"
    echo "name=report-${INPUT_BRANCH//[^A-Za-z0-9]/-}-${GITHUB_RUN_ATTEMPT:-1}"
} >> "$GITHUB_OUTPUT"
