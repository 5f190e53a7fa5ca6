# Save as .github/workflows/aidd.yml
name: aidd
on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
concurrency: aidd
permissions:
  contents: write
  pull-requests: write
jobs:
  night:
    runs-on: ubuntu-latest
    timeout-minutes: 270
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # Install here what your project's checks need.
      - uses: OWNER/REPOSITORY@REF # PLACEHOLDER: your copy of aidd's source, and a tag or commit
        with:
          max-cost: 10
          max-time: 4h
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
