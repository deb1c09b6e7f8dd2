package policy

import (
	_ "embed" // for flashers.txt
	"path"
	"slices"
	"strings"

	"github.com/errand/errand/internal/tools"
)

const flashTool = "fw_flash"

//go:embed flashers.txt
var flashProgramTable string

// IsFlashTool reports whether the custom or MCP tool name flashes hardware.
func IsFlashTool(name string) bool {
	name = strings.ToLower(name)
	return name == flashTool || tools.IsMCP(name) && strings.HasSuffix(name, "__"+flashTool)
}

// IsFlashCommand reports whether the command with the arguments words flashes hardware.
func IsFlashCommand(commandArgs []string) bool {
	name, args := splitProgram(commandArgs)
	_, remainingArgs, listed := strings.Cut(flashProgramTable, "\n"+name)
	for listed && !strings.ContainsAny(remainingArgs[:min(len(remainingArgs), 1)], " \r\n") { // name is only a prefix of this entry
		_, remainingArgs, listed = strings.Cut(remainingArgs, "\n"+name)
	}
	if !listed || name == "" || len(args) == 1 && slices.Contains([]string{"-h", "--help", "--version"}, args[0]) {
		return false
	}
	line, _, _ := strings.Cut(remainingArgs, "\n")
	triggers := strings.Fields(line)
	return len(triggers) == 0 || slices.ContainsFunc(triggers, func(trigger string) bool {
		return slices.ContainsFunc(args, func(arg string) bool {
			// Slashes are replaced so that * also matches them.
			isMatch, _ := path.Match(strings.ReplaceAll(trigger, "/", ":"), strings.ReplaceAll(arg, "/", ":"))
			return isMatch
		})
	})
}

// IsApprovalCommand reports whether the command words runs `errand approve` or `errand memory accept`.
func IsApprovalCommand(commandArgs []string) bool {
	name, args := splitProgram(commandArgs)
	return name == "errand" && (slices.Contains(args, "approve") || slices.Contains(args, "memory") && slices.Contains(args, "accept"))
}

// splitProgram returns the normalized program name and its arguments. It skips a Python
// interpreter, as in python3 -m esptool.
func splitProgram(commandArgs []string) (name string, args []string) {
	if len(commandArgs) == 0 {
		return "", nil
	}
	name = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(path.Base(commandArgs[0])), ".exe"), ".py")
	if !strings.HasPrefix(name, "python") {
		return name, commandArgs[1:]
	}
	for i := 1; i < len(commandArgs); i++ {
		if !strings.HasPrefix(commandArgs[i], "-") {
			return splitProgram(commandArgs[i:])
		}
	}
	return name, nil
}
