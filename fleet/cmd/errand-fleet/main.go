// Command errand-fleet runs errand's batches on Temporal workers.
package main

import (
	"os"

	"github.com/errand/errand/fleet"
)

func main() {
	os.Exit(fleet.Main(os.Args[1:], os.Environ(), os.Stdout, os.Stderr))
}
