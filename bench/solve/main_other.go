//go:build !linux

package main

import "log"

func main() {
	log.Fatal("solve requires Linux, because it uses namespaces to block the agents' network access and file writes")
}
