package e2e

import (
	"os/exec"
	"path/filepath"
)

func init() {
	scriptConditions["old-tsc"] = func() bool {
		tsc, _ := exec.LookPath("tsc")
		_, err := exec.LookPath(filepath.Join(filepath.Dir(tsc), "tsserver"))
		return err == nil
	}
}
