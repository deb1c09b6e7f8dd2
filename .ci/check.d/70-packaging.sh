actionlint .github/workflows/*.yml examples/github/*.yml
packaging/build.sh
packaging/try-installs.sh
packaging/build.sh --all
packaging/check-platforms.sh
