// Command errand is a coding agent for scripts and CI.
package main

import (
	"os"

	"github.com/errand/errand/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Environ(), os.Stdin, os.Stdout, os.Stderr))
}
