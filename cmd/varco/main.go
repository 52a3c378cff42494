// Varco is a rate limiter that runs as a peer-to-peer cluster. Run "varco help".
package main

import (
	"os"

	"github.com/varco-limiter/varco/cmd/varco/internal/cli"
)

func main() { os.Exit(cli.Run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
