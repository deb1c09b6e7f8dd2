git ls-files -z .ci/run '*.sh' ':!bench/solve/tasks' | xargs -0 shellcheck --shell=bash --severity=warning
