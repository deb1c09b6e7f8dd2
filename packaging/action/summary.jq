# Formats a result as a job summary that fits the size limit of a comment (65,536 characters).

# Formats untrusted model or tool output. Markdown is not rendered inside
# <pre>, and HTML escaping prevents the text from closing the element.
def format_block($title; $limit):
  select(length > 0) | .[:$limit + 1] | @html
  | (if length > $limit then .[:$limit] + "\n… (the rest is in result-file)" else . end)
  | "**\($title)**\n\n<pre>\n\(.)\n</pre>\n";

def format_list($title): join("\n") | format_block($title; 4000);

def format_cost: if . == null then "unknown" else "$\(. * 10000 | round / 10000)" end;

"### errand: \(.subtype)\n",
"| Exit code | Turns | Time | Cost | Session |",
"|---|---|---|---|---|",
"| \($code) | \(.num_turns // 0) | \((.duration_ms // 0) / 1000 | round) s | \(.total_cost_usd | format_cost) | \(.session_id // "") |\n",
([.errors[]?] | format_list("Error")),
(.result // "" | format_block("Answer"; 40000)),
([.checks[]? | "exit \(.exit_code): \(.command)"] | format_list("Checks")),
([.files_changed[]?] | format_list("Files changed")),
([.left_out[]?] | format_list("Left out of the patch")),
([.tests_changed[]?] | format_list("Tests changed")),
([.permission_denials[]?.message] | format_list("Denied"))
