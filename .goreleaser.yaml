# packaging/build.sh runs this and publishes nothing.
version: 2
project_name: errand

before:
  hooks:
    - packaging/extras.sh {{ .Version }}

snapshot:
  version_template: "{{ .Env.ERRAND_VERSION }}"

builds:
  - main: ./cmd/errand
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
    hooks:
      post: packaging/npm.sh "{{ .Path }}" {{ .Os }} {{ .Arch }} {{ .Version }}

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    wrap_in_directory: true
    files:
      - LICENSE
      - src: .cache/extras/THIRD_PARTY_NOTICES
        strip_parent: true
      - src: .cache/extras/errand.1
        strip_parent: true
      - src: .cache/extras/completions
        dst: completions

nfpms:
  - formats: [deb]
    maintainer: The errand authors
    description: A coding agent for scripts and CI
    license: MIT
    section: devel
    recommends: [ca-certificates, git]
    contents:
      - { src: LICENSE, dst: /usr/share/doc/errand/copyright }
      - { src: .cache/extras/THIRD_PARTY_NOTICES, dst: /usr/share/doc/errand/THIRD_PARTY_NOTICES }
      - { src: .cache/extras/errand.1.gz, dst: /usr/share/man/man1/errand.1.gz }
      - { src: .cache/extras/completions/errand.bash, dst: /usr/share/bash-completion/completions/errand }
      - { src: .cache/extras/completions/errand.zsh, dst: /usr/share/zsh/vendor-completions/_errand }
      - { src: .cache/extras/completions/errand.fish, dst: /usr/share/fish/vendor_completions.d/errand.fish }

checksum:
  name_template: checksums.txt
  extra_files:
    - glob: dist/*.tgz

release:
  draft: true
  extra_files:
    - glob: dist/*.tgz
