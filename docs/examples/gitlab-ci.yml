# Add to .gitlab-ci.yml, and create a pipeline schedule. It needs two masked variables: ANTHROPIC_API_KEY, and
# AIDD_PUSH_TOKEN, a project access token with the Developer role and the api and write_repository scopes.
variables:
  NIGHT_BRANCH: aidd/nightly

aidd:
  image: rust:1 # Add what your project's checks need.
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  resource_group: aidd
  timeout: 4h 30m
  variables:
    AIDD_SOURCE: PLACEHOLDER # The git URL of your copy of aidd's source.
    GIT_STRATEGY: clone
  script:
    - (cd / && env -u AIDD_PUSH_TOKEN cargo install --locked --git "$AIDD_SOURCE")
    # The job's own token is in the remote's URL, and cannot push.
    - git remote set-url origin "$CI_PROJECT_URL.git"
    - exec aidd --push --branch "$NIGHT_BRANCH" --max-cost 10 --max-time 4h
  after_script:
    - aidd report --branch "$NIGHT_BRANCH" > aidd-report.md
    - aidd report --branch "$NIGHT_BRANCH" --format html > aidd-report.html
    - aidd report --branch "$NIGHT_BRANCH" --format junit > aidd-report.xml
    - git diff --name-only HEAD "origin/$NIGHT_BRANCH" -- > aidd-changes.txt
  artifacts:
    when: always
    paths: [aidd-report.md, aidd-report.html, aidd-changes.txt]
    reports:
      junit: aidd-report.xml

aidd-merge-request:
  image: alpine:3
  needs: [aidd]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
      when: always
  variables:
    GIT_STRATEGY: none
  script:
    - test -s aidd-changes.txt || exit 0
    - apk add -q curl jq
    - |
      requests=$CI_API_V4_URL/projects/$CI_PROJECT_ID/merge_requests
      api() { curl -fsS -H "PRIVATE-TOKEN: $AIDD_PUSH_TOKEN" "$@"; }
      # GitLab takes a line that starts with a slash for a command.
      sed 's|^/|\\/|' aidd-report.md > body.md
      open=$(api -G "$requests" -d state=opened --data-urlencode "source_branch=$NIGHT_BRANCH")
      number=$(echo "$open" | jq -r 'map(select(.source_project_id == .target_project_id))[0].iid // empty')
      if [ -n "$number" ]; then
        api -o /dev/null -X PUT "$requests/$number" --data-urlencode description@body.md
      else
        api -o /dev/null "$requests" --data-urlencode description@body.md --data-urlencode "title=Nightly work by aidd" \
          --data-urlencode "source_branch=$NIGHT_BRANCH" --data-urlencode "target_branch=$CI_COMMIT_BRANCH"
      fi
