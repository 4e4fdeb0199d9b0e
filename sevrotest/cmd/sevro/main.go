// Command sevro starts evals and reads their results. go test remains the runner.
package main

import (
	"os"

	"github.com/sevro-go/sevro/sevrotest/internal/command"
)

func main() { os.Exit(command.Main(os.Args[1:])) }
