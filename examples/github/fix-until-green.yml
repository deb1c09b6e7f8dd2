# When the workflow "CI" fails on main, runs errand until `make test` passes and opens a pull request.
#
# The job that runs the model's code cannot write to the repository, and the job that
# can write runs none of it.
name: Fix until green

on:
  workflow_run:
    workflows: [CI]
    types: [completed]
    branches: [main]

permissions: {}

concurrency: fix-until-green

jobs:
  fix:
    # A fork's branch can be called main too, but it cannot cause a push event.
    if: github.event.workflow_run.conclusion == 'failure' && github.event.workflow_run.event == 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    outputs:
      changed: ${{ steps.errand.outputs.patch != '' }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      # Install your toolchain and dependencies here: the sandbox has no network.

      - id: errand
        uses: errand/errand@main
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          prompt: "`make test` fails. Find the cause and fix it. Do not weaken or skip a test."
          checks: make test
          deny: Edit(.github/**)
          max-cost: 5
          max-time: 20

      - if: steps.errand.outputs.patch != ''
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: fix
          path: |
            ${{ steps.errand.outputs.patch }}
            ${{ steps.errand.outputs.summary-file }}

  propose:
    needs: fix
    if: needs.fix.outputs.changed == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1

      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: fix
          path: ${{ runner.temp }}/fix

      - name: Open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: errand/fix-${{ github.run_id }}-${{ github.run_attempt }}
        run: |
          git apply --index "$RUNNER_TEMP/fix/changes.patch"
          git -c user.name=errand -c user.email=errand@invalid commit -m "Fix the failing tests"
          git push origin "HEAD:refs/heads/$BRANCH"
          gh pr create --draft --head "$BRANCH" --title "Fix the failing tests" --body-file "$RUNNER_TEMP/fix/summary.md"
