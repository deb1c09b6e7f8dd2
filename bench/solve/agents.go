//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/errand/errand/bench/internal/harness"
)

// agent is a shell command. Its environment contains URL, MODEL, PROMPT, TURNS and PEERS; install
// creates $PEERS/NAME.
type agent struct {
	name, command string
	// usesCheck passes the task's visible check in the CHECK variable.
	usesCheck bool
	install   func(dir string) error
}

func listAgents() []agent {
	const errand = `exec ` + scratchMount + `/errand -p "$PROMPT" --base-url "$URL/v1" --model "compat/$MODEL" --max-turns "$TURNS"`
	return []agent{
		{name: "errand", command: errand},
		{name: "errand-check", command: errand + ` --check "$CHECK"`, usesCheck: true},
		{
			name: "pi",
			command: `mkdir -p ~/.pi/agent
echo '{"providers":{"bench":{"baseUrl":"'$URL'/v1","api":"openai-completions","apiKey":"dummy","models":[{"id":"'$MODEL'"}]}}}' >~/.pi/agent/models.json
PI_OFFLINE=1 exec "$PEERS/pi/node_modules/.bin/pi" --provider bench --model "$MODEL" -p "$PROMPT"`,
			install: func(dir string) error { return harness.InstallNPM(dir, harness.PiPackage) },
		},
		{
			name:    "mantis",
			command: `exec "$PEERS/mantis/bin/mantis-agent" run --tools --yes --backend "$URL/v1" --api-key dummy --model "$MODEL" --max-turns "$TURNS" "$PROMPT"`,
			install: func(dir string) error {
				return harness.RunQuietly(exec.Command("sh", "-c", `python3 -m venv "$0" && "$0/bin/pip" install mantis-agent-sdk==2.70.1`, dir))
			},
		},
	}
}

func (a agent) String() string { return a.name }

func (a agent) ensureInstalled(peers string) error {
	dir := filepath.Join(peers, a.name)
	if _, err := os.Stat(dir); err == nil || a.install == nil {
		return nil
	}
	fmt.Fprintf(os.Stderr, "installing %s…\n", a)
	err := a.install(dir)
	if err != nil {
		os.RemoveAll(dir)
	}
	return err
}
