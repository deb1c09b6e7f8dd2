# Fails if go mod tidy would change any module.
go mod tidy -diff

# The other modules import errand through go.work, which tidy ignores. A copy of each go.mod
# is therefore tidied with a replace directive, and may gain only errand's own requirements.
list_requirements() { awk '$2 ~ /^v[0-9]/ { print $1, $2 }' "$@" | sort -u; }
for module in fleet llm/conformance; do
  copy=$(mktemp -d)
  cp "$module"/go.{mod,sum} "$copy"
  root=$(go list -m)
  go mod edit -require "$root@v0.0.0" -replace "$root=$PWD" "$copy/go.mod"
  GOWORK=off go -C "$module" mod tidy -modfile "$copy/go.mod"
  go mod edit -droprequire "$root" -dropreplace "$root" "$copy/go.mod"
  untidy=$(
    comm -23 <(list_requirements "$module/go.mod") <(list_requirements "$copy/go.mod") | sed 's/^/unused or outdated: /'
    comm -13 <(list_requirements go.mod "$module/go.mod") <(list_requirements "$copy/go.mod") | sed 's/^/missing: /'
  )
  rm -r "$copy"
  [ -z "$untidy" ] || { printf '%s/go.mod:\n%s\n' "$module" "$untidy"; exit 1; }
done
