// Command prepare builds the guest's image, so that no test's time limit has to cover it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"okenode/test/lab"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := lab.Prepare(ctx, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "prepare:", err)
		os.Exit(1)
	}
}
