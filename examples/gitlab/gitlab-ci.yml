# When `make test` fails on the default branch, runs errand until it passes and uploads the fix
# as an artifact, for `git apply fix.patch`.
#
# A merge request can rewrite this file, so make ANTHROPIC_API_KEY a protected and masked
# variable, with the environment scope "errand". Then only this job, on a protected branch, gets it.
stages: [test, fix]

default:
  image:
    # Built from errand's Dockerfile, with your toolchain added.
    name: $CI_REGISTRY_IMAGE/errand
    entrypoint: [""]

test:
  stage: test
  script:
    - make test

fix:
  stage: fix
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: on_failure
  environment:
    name: errand
    action: access
  timeout: 30m
  script:
    # The remote's URL contains the job token.
    - git remote remove origin
    - >-
      errand -p '`make test` fails. Find the cause and fix it. Do not weaken or skip a test.'
      --check 'make test' --deny 'Edit(.gitlab-ci.yml)' --max-cost 5 --max-time 20
      --patch fix.patch --verbose </dev/null
  artifacts:
    paths: [fix.patch]
    expire_in: 1 week
