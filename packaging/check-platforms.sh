#!/usr/bin/env bash
# Verifies the artifacts that packaging/build.sh --all wrote to dist/. Cross-compiled binaries
# cannot run on the host, so their embedded build information is checked instead.
set -euo pipefail
cd "$(dirname "$0")/../dist"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

sha256sum --check --quiet checksums.txt
diff <(awk '{ print $2 }' checksums.txt | sort) <(printf '%s\n' *.{tar.gz,zip,deb,tgz} | sort)

for os in linux darwin windows; do
  for arch in amd64 arm64; do
    echo "-- $os $arch"
    out=$work/$os-$arch
    name=errand
    mkdir "$out"
    if [ $os = windows ]; then
      name=errand.exe
      unzip -q errand_*_"${os}_$arch".zip -d "$out"
    else
      tar -xzf errand_*_"${os}_$arch".tar.gz -C "$out"
    fi
    ls "$out"/*/{LICENSE,THIRD_PARTY_NOTICES,errand.1,completions/errand.{bash,zsh,fish}} >/dev/null
    build_info=$(go version -m "$out"/*/$name)
    for setting in GOOS=$os GOARCH=$arch CGO_ENABLED=0; do
      grep -qw "$setting" <<<"$build_info" || { echo "the binary was not built with $setting" >&2; exit 1; }
    done

    tar -xzOf errand-"${os/windows/win32}-${arch/amd64/x64}"-*.tgz package/$name | cmp - "$out"/*/$name
    if [ $os = linux ]; then
      dpkg-deb --fsys-tarfile errand_*_linux_"$arch".deb | tar -xO ./usr/bin/errand | cmp - "$out"/*/$name
    fi
  done
done
