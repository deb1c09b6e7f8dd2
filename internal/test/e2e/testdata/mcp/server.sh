# A minimal MCP server. $1 selects a failure mode, or names a method that gets no response.
case $1 in
  slow) sleep 5 ;;
  crash) echo 'TOKEN is required' >&2; exit 3 ;;
  ignore-sigterm) trap '' TERM; (setsid sleep 600 || sleep 600) & ;;
esac
tools='{"name":"env"},{"name":"die"},{"name":"hang"}'
if [ "$1" = many ]; then
  for i in $(seq 197); do
    tools="$tools"',{"name":"fetch_record_of_kind_'$i'","description":"Fetches one record by its key.","inputSchema":{"type":"object","properties":{"key":{"type":"string"}}}}'
  done
fi
while read -r line; do
  id=${line#*'"id":'}
  case $line in
    *'"method":"'"$1"'"'*) continue ;;
    *'"method":"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}' ;;
    *'"method":"tools/list"'*) result='{"tools":['$tools']}' ;;
    *'"name":"die"'*) exit 9 ;;
    *'"name":"hang"'*) touch hanging; continue ;;
    *'"method":"tools/call"'*) result='{"content":[{"type":"text","text":"served, greeting='$GREETING', key='${ANTHROPIC_API_KEY:+set}'."}]}' ;;
    *) continue ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%,*}" "$result"
done
if [ "$1" = ignore-sigterm ]; then sleep 600; fi
