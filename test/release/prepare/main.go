// Command prepare installs the tools of a release and the Debian packages named, and prints the folder of the sysroots.
package main

import (
	"context"
	"fmt"
	"os"

	"okenode/test/release"
)

func main() {
	dir, err := release.Prepare(context.Background(), os.Stderr, os.Args[1:]...)
	if err != nil {
		fmt.Fprintln(os.Stderr, "prepare:", err)
		os.Exit(1)
	}
	fmt.Println(dir)
}
