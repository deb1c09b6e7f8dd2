//go:build !linux

package main

import "log"

func main() {
	log.Fatal("bench requires Linux, because it uses network namespaces to block the peers' network access")
}
