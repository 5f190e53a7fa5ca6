name: aidd
description: Build the backlog within a budget, resume it on the next run, and keep one pull request up to date.

inputs:
  token:
    description: Pushes the branch and writes the pull request. The agent and the checks do not inherit it.
    default: ${{ github.token }}
  branch:
    description: The branch that work lands on.
    default: aidd/nightly
  base:
    description: The branch that is checked out, and that the pull request is for.
    default: ${{ github.ref_name }}
  project-dir:
    description: The project's folder in the repository.
    default: .
  max-time:
    description: When to stop. Keep it 20 minutes below the job's timeout, so that the work is pushed.
    default: 2h
  max-cost:
    description: The most dollars that one run may spend.
    default: ""
  cli:
    description: The coding agent.
    default: ""
  model:
    description: The model.
    default: ""
  args:
    description: More arguments for aidd, one to a line, such as --jobs=2. No shell reads them.
    default: ""
  title:
    description: The title of a new pull request.
    default: Nightly work by aidd

outputs:
  pull-request:
    description: The pull request's URL, if there is one.
    value: ${{ steps.pull-request.outputs.url }}
  report:
    description: The folder that holds report.md, report.html, report.json and report.xml.
    value: ${{ steps.report.outputs.folder }}

runs:
  using: composite
  steps:
    - id: prepare
      name: Install aidd, and take the checkout's credential away
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/prepare.sh"
      env:
        INPUT_PROJECT_DIR: ${{ inputs.project-dir }}

    - name: Run aidd
      shell: bash
      # With exec, no shell that holds the token is left for the agent to look at.
      run: exec bash "$GITHUB_ACTION_PATH/action/run.sh"
      env:
        XDG_STATE_HOME: ${{ steps.prepare.outputs.state }}
        AIDD_PUSH_TOKEN: ${{ inputs.token }}
        INPUT_BRANCH: ${{ inputs.branch }}
        INPUT_PROJECT_DIR: ${{ inputs.project-dir }}
        INPUT_MAX_TIME: ${{ inputs.max-time }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
        INPUT_CLI: ${{ inputs.cli }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_ARGS: ${{ inputs.args }}

    - id: report
      name: Write the job summary
      if: always() && steps.prepare.outcome == 'success'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/report.sh"
      env:
        XDG_STATE_HOME: ${{ steps.prepare.outputs.state }}
        INPUT_BRANCH: ${{ inputs.branch }}
        INPUT_PROJECT_DIR: ${{ inputs.project-dir }}

    - name: Keep the reports, and any work that could not be pushed
      if: always() && steps.report.outcome == 'success'
      uses: actions/upload-artifact@v6
      continue-on-error: true
      with:
        name: ${{ steps.report.outputs.name }}
        path: ${{ steps.report.outputs.folder }}

    - id: pull-request
      name: Open or update the pull request
      if: always() && steps.report.outcome == 'success'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/pull-request.sh"
      env:
        GH_TOKEN: ${{ inputs.token }}
        INPUT_BRANCH: ${{ inputs.branch }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_PROJECT_DIR: ${{ inputs.project-dir }}
        INPUT_TITLE: ${{ inputs.title }}
        REPORTS: ${{ steps.report.outputs.folder }}
