name: errand
description: Run a coding agent on one task, with any model, in a sandbox.
branding:
  icon: terminal
  color: gray-dark

inputs:
  prompt:
    description: The task. Pass untrusted text in `stdin` instead.
  stdin:
    description: A file whose content is appended to the prompt as data, such as a diff or a log.
  model:
    description: Same as --model. Set its API key in the step's env, or set the workload identity variables and grant `id-token` write permission.
  permission-mode:
    description: Same as --permission-mode. By default errand edits the checkout and runs commands in a sandbox.
  allow:
    description: Allow rules, one per line.
  deny:
    description: Deny rules, one per line.
  allow-net:
    description: Hosts that commands may connect to, one per line.
  checks:
    description: Commands that must pass, one per line.
  json-schema:
    description: A JSON Schema for the answer, inline or as a path.
  max-turns:
    description: Maximum number of model turns.
  max-cost:
    description: Maximum total cost in US dollars.
  max-time:
    description: Maximum run time, in minutes or as a duration such as 90s.
  args:
    description: Additional flags, one per line and unquoted, as in --tools=Read,Grep.
  working-directory:
    description: The working directory, which is also the base of relative paths.
    default: .
  install-only:
    description: If true, only add errand to the PATH of later steps.
    default: "false"

outputs:
  result:
    description: The final answer, or its JSON value under json-schema. It is untrusted model output; do not interpolate it into `run:` scripts.
    value: ${{ steps.run.outputs.result }}
  exit-code:
    description: errand's exit code.
    value: ${{ steps.run.outputs.exit-code }}
  session-id:
    description: The session ID, for --resume in a later step.
    value: ${{ steps.run.outputs.session-id }}
  cost:
    description: The total cost in US dollars. Empty if a price is unknown.
    value: ${{ steps.run.outputs.cost }}
  patch:
    description: The path of the run's changes, for git apply. Empty if there are none.
    value: ${{ steps.run.outputs.patch }}
  result-file:
    description: The path of the full result, in the format of --json.
    value: ${{ steps.run.outputs.result-file }}
  summary-file:
    description: The path of the job summary, which is safe to post as a comment.
    value: ${{ steps.run.outputs.summary-file }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/packaging/action/install.sh"
    - id: run
      if: inputs.install-only != 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_ERRAND: ${{ steps.install.outputs.errand }}
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_STDIN: ${{ inputs.stdin }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_PERMISSION_MODE: ${{ inputs.permission-mode }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_DENY: ${{ inputs.deny }}
        INPUT_ALLOW_NET: ${{ inputs.allow-net }}
        INPUT_CHECKS: ${{ inputs.checks }}
        INPUT_JSON_SCHEMA: ${{ inputs.json-schema }}
        INPUT_MAX_TURNS: ${{ inputs.max-turns }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
        INPUT_MAX_TIME: ${{ inputs.max-time }}
        INPUT_ARGS: ${{ inputs.args }}
      run: exec bash "$GITHUB_ACTION_PATH/packaging/action/run.sh"
