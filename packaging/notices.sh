#!/usr/bin/env bash
# Prints the licenses of all code that is linked into errand on any platform.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

# print_notice TITLE FILE
print_notice() {
  printf '\n======== %s\n\n' "$1"
  cat "$2"
}

# A package may have its own license file in any directory up to the module root.
find_license_files() {
  local module root dir file found
  while IFS='|' read -r module root dir; do
    found=
    while [[ $dir == "$root"* ]]; do
      for file in "$dir"/{LICEN[CS]E,[Ll]icen[cs]e,UNLICENSE,COPYING,NOTICE,PATENTS}*; do
        [[ -f $file && $file != *.go ]] || continue
        found=1
        echo "$module${file#"$root"}|$file"
      done
      dir=${dir%/*}
    done
    [ -n "$found" ] || { echo "$module has no license file" >&2; return 1; }
  done
}

echo "errand contains the following third-party software."
print_notice "The Go standard library" "$(go env GOROOT)/LICENSE"
print_notice "The model catalog" packaging/catalog-license.txt
for os in linux darwin windows; do
  CGO_ENABLED=0 GOOS=$os go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}}|{{.Dir}}|{{$.Dir}}{{end}}{{end}}' ./cmd/errand
done | sort -u | find_license_files | LC_ALL=C sort -u | while IFS='|' read -r title file; do
  print_notice "$title" "$file"
done
