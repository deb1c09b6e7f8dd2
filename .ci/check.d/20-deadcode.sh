unreachable=$(deadcode -test ./... && cd fleet && deadcode -test -filter '/fleet' ./...)
[ -z "$unreachable" ] || { echo "$unreachable"; exit 1; }
