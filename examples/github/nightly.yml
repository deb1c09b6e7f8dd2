# Runs the chores in .github/chores.jsonl concurrently each night, and opens a pull
# request for each that changed something and passed its check. An id becomes a branch name.
#
# The job that runs the model's code cannot write to the repository, and the job that
# can write runs none of it.
name: Nightly chores

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions: {}

concurrency: nightly-chores

jobs:
  chores:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      # Install your toolchain and dependencies here: the sandbox has no network.
      # Files that this creates in the checkout must be in .gitignore, or every patch includes them.

      - uses: errand/errand@main
        with:
          install-only: true

      - name: Run the chores
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          mkdir "$RUNNER_TEMP/chores"
          errand batch .github/chores.jsonl -j 4 --deny 'Edit(.github/**)' --max-cost 10 --max-time 45 \
            >"$RUNNER_TEMP/chores/results.jsonl"

      # A failed chore fails the run, but does not block the others.
      - name: Save the patches
        if: ${{ !cancelled() }}
        run: |
          jq -r 'select(.branch and (.is_error | not)) | "\(.branch) \(.id)"' "$RUNNER_TEMP/chores/results.jsonl" |
            while read -r branch id; do
              git diff --binary HEAD "$branch" >"$RUNNER_TEMP/chores/$id.patch"
            done

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: chores
          path: ${{ runner.temp }}/chores

  propose:
    needs: chores
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1

      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: chores
          path: ${{ runner.temp }}/chores

      - name: Open pull requests
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          shopt -s nullglob
          for patch in "$RUNNER_TEMP"/chores/*.patch; do
            id=$(basename "$patch" .patch)
            # Skip a chore while the branch of its last pull request exists.
            if git ls-remote --exit-code origin "refs/heads/chores/$id"; then continue; fi
            git switch --detach "$GITHUB_SHA"
            git apply --index "$patch"
            git -c user.name=errand -c user.email=errand@invalid commit -m "Chore: $id"
            git push origin "HEAD:refs/heads/chores/$id"
            gh pr create --draft --head "chores/$id" --title "Chore: $id" --body "A model wrote this. Review it as untrusted code."
          done
